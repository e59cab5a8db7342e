"""One replica with the chart's defaults, from install to uninstall. The tests run in order."""

import asyncio
import subprocess

import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client

from sandgate import Client
from sandgate.client.endpoint import Tls
from sandgate.demo import expenses
from sandgate.errors import Unauthenticated, Unavailable
from tests.kubernetes import cluster
from tests.kubernetes.programs import CHART, eventually, run
from tests.kubernetes.release import Release

pytestmark = [pytest.mark.kubernetes, pytest.mark.timeout(300)]

SERVERS = {"expenses": expenses.SERVER | {"command": "python"}}
WRITE = 'print(await flag_employee(employee_id="E001", reason="over budget"))'


@pytest.fixture(scope="module")
def release():
    with cluster.namespace() as namespace:
        release = Release(namespace)
        try:
            release.notes = release.deploy({})
            yield release
        finally:
            release.uninstall()


def test_with_only_the_images_set_it_works_and_is_closed_to_strangers(release):
    assert "Succeeded" in release.helm("test")
    with release.client() as client:
        assert client.execute("print(1)").stdout == "1\n"
    with Client(f"{release.host}:7420", token="a guess") as client, pytest.raises(Unauthenticated):
        client.execute("print(1)")


def test_the_console_and_the_mcp_endpoint_answer_at_the_services_name(release):
    url = f"http://{release.host}:7421"
    assert "Sandgate" in httpx2.get(url, follow_redirects=True).raise_for_status().text

    async def call():
        headers = {"Authorization": f"Bearer {release.token()}"}
        async with (
            httpx2.AsyncClient(headers=headers) as http,
            mcp.Client(streamable_http_client(f"{url}/mcp", http_client=http)) as client,
        ):
            return await client.call_tool("run_python", {"code": "print(6 * 7)"})

    assert "42" in asyncio.run(call()).content[0].text


def test_the_api_server_accepts_the_optional_objects(release):
    values = "image.repository=x,database.existingSecret=x,autoscaling.enabled=true"
    manifests = release.helm(
        "template", CHART, f"--set={values}", "--show-only=templates/scaling.yaml"
    )
    created = cluster.kubectl("create", "--dry-run=server", "--filename=-", input=manifests)
    assert "horizontalpodautoscaler" in created and "poddisruptionbudget" in created


def test_the_notes_say_how_to_get_the_token(release):
    [export] = (line for line in release.notes.splitlines() if "export SANDGATE_TOKEN" in line)
    assert run("sh", "-c", f"{export}; printf %s $SANDGATE_TOKEN") == release.token()


def test_the_service_may_manage_runner_pods_and_nothing_else(release):
    def may(verb, resource, namespace):
        account = f"--as=system:serviceaccount:{release.namespace}:sandgate"
        command = "kubectl", "auth", "can-i", verb, *resource.split(), account, "-n", namespace
        return subprocess.run(command, capture_output=True).returncode == 0

    assert may("create", "pods", release.sandbox_namespace)
    assert not may("create", "pods --subresource=exec", release.sandbox_namespace)
    assert not may("get", "secrets", release.sandbox_namespace)
    assert not may("create", "pods", release.namespace)
    assert not may("get", "secrets", release.namespace)


def test_the_runners_namespace_refuses_a_pod_that_is_not_restricted(release):
    assert cluster.pods(release.sandbox_namespace)
    options = "--image=none", "--dry-run=server", f"--namespace={release.sandbox_namespace}"
    with pytest.raises(AssertionError, match='violates PodSecurity "restricted'):
        cluster.kubectl("run", "ordinary", *options)


def test_a_new_configuration_takes_effect_and_keeps_the_token_and_the_journal(release):
    token = release.token()
    with release.client() as client:
        before = client.execute("print('before')")
    login = "--docker-server=localhost", "--docker-username=a", "--docker-password=b"
    release.kubectl("create", "secret", "docker-registry", "registry", *login)
    release.deploy({"config": {"mcpServers": SERVERS}, "imagePullSecrets": ["registry"]})

    assert cluster.kubectl("get", "secret/registry", f"--namespace={release.sandbox_namespace}")
    assert release.token() == token
    with release.client() as client:
        assert client.wait(before.id).stdout == "before\n"
        task = client.execute(expenses.SCRIPT)
        assert task.stdout == expenses.direct_answer()
        assert len(client.calls(task.id)) == expenses.CALLS


def test_a_gated_write_waits_across_an_upgrade_to_mutual_tls(release, tmp_path):
    with release.client() as client:
        waiting = client.execute(WRITE)
        assert waiting.state == "awaiting_approval"

    certificate, key = tmp_path / "tls.crt", tmp_path / "tls.key"
    run(
        *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-noenc", "-subj", "/CN=sandgate"),
        *("-addext", f"subjectAltName=DNS:{release.host}", "-keyout", key, "-out", certificate),
    )
    files = (f"--from-file={each}" for each in (certificate, key, f"ca.crt={certificate}"))
    release.kubectl("create", "secret", "generic", "certificate", *files)
    tls = {"existingSecret": "certificate", "requireClientCertificate": True}
    release.deploy({"config": {"mcpServers": SERVERS}, "tls": tls})

    assert "Succeeded" in release.helm("test")
    with release.client(tls=Tls(certificate)) as client, pytest.raises(Unavailable):
        client.wait(waiting.id)
    with release.client(tls=Tls(certificate, certificate, key)) as client:
        assert [call.state for call in client.calls(waiting.id)] == ["pending"]
        client.approve(waiting.approvals[0].id)
        assert client.wait(waiting.id).state == "succeeded"
        assert [call.state for call in client.calls(waiting.id)] == ["succeeded"]


def test_uninstalling_leaves_no_pod(release):
    assert cluster.pods(release.sandbox_namespace)
    release.uninstall()
    eventually(lambda: not cluster.pods(release.namespace))
    eventually(lambda: not cluster.pods(release.sandbox_namespace))
    assert "sandgate" in release.kubectl("get", "persistentvolumeclaims")
