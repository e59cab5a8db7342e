"""A private authority is trusted where it is named, by each library that the service uses."""

import json

import pytest

from tests.access.listener import listening
from tests.certificates import create_certificates
from tests.harness import run_sandgate

REFUSAL = "CERTIFICATE_VERIFY_FAILED"


@pytest.fixture
def server(tmp_path):
    """Yields the URL of an HTTPS server that refuses everything, and the paths requested of it."""
    paths = []

    def respond(path, headers, body):
        paths.append(path)
        return 403, {}

    with listening(respond, create_certificates(tmp_path)) as url:
        yield url, paths


def test_an_mcp_server_is_reached_only_with_its_authority_and_its_name(tmp_path, server):
    def list_tools(url, authority):
        config = {"mcpServers": {"shop": {"url": f"{url}/mcp"}}}
        return run_sandgate(tmp_path, config, "tools", SSL_CERT_FILE=authority)

    url, paths = server
    (other_directory := tmp_path / "other").mkdir()
    create_certificates(other_directory)
    assert REFUSAL in list_tools(url, other_directory / "ca.pem")
    assert REFUSAL in list_tools(url.replace("127.0.0.1", "localhost"), tmp_path / "ca.pem")
    assert not paths
    assert "HTTP 403" in list_tools(url, tmp_path / "ca.pem")


@pytest.mark.thorough
def test_the_kubernetes_api_is_reached(tmp_path, server):
    url, paths = server
    cluster = {"server": url, "certificate-authority": str(tmp_path / "ca.pem")}
    kubeconfig = {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": "unused"}}],
    }
    (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
    config = {"sandbox": {"backend": "kubernetes"}}
    output = run_sandgate(tmp_path, config, "run", "-", KUBECONFIG=tmp_path / "kubeconfig")
    assert paths == ["/api/v1/namespaces/default/configmaps/sandgate-sandboxes"], output
