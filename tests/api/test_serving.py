"""The service as an operator meets it: TLS, probes, reflection, traces and start-up errors."""

import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import grpc
import httpx2
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from sandgate import Client, Tls
from sandgate.errors import Unavailable
from sandgate.v1 import sandgate_pb2 as pb
from sandgate.v1.sandgate_pb2_grpc import SandgateServiceStub
from tests.harness import Service, running


@pytest.fixture(scope="module")
def service(tmp_path_factory, bank):
    config = bank.config(policy=[{"tool": "bank.delte_*", "action": "deny"}])
    with running(tmp_path_factory.mktemp("serving"), config) as service:
        yield service


def test_health_and_reflection_need_no_token(service):
    with grpc.insecure_channel(service.grpc) as channel:
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        services = ProtoReflectionDescriptorDatabase(channel).get_services()
    assert health.status == health_pb2.HealthCheckResponse.SERVING
    assert "sandgate.v1.SandgateService" in services
    assert httpx2.get(f"{service.http}/readyz").status_code == 200


def test_logs_and_metrics_tell_of_runs_without_their_payloads(service):
    client = service.client()
    run = client.execute("print(await echo(text='a-private-matter'))")
    client.execute("raise ValueError('a-private-matter')")
    metrics = httpx2.get(f"{service.http}/metrics").text
    assert 'sandgate_calls_total{outcome="succeeded",server="bank",tool="echo"} 1' in metrics
    assert run.id in service.log()
    assert "a-private-matter" not in service.log() + metrics
    assert "bank.delte_*" in service.log(), "a rule that matches no tool is reported"


def test_runs_are_filtered_and_paged(service, ref):
    client = service.client()
    plain = [client.execute("1", user=ref) for _ in range(3)]
    reading, failing = client.execute("await tick()", user=ref), client.execute("1 / 0", user=ref)

    def listed(**which):
        return [run.id for run in client.runs(user=ref, **which)]

    assert listed(tool="bank.tick") == [reading.id]
    assert listed(state="failed") == [failing.id]
    assert listed(since=plain[0].ended_at, until=plain[1].ended_at) == [plain[1].id]
    assert listed(caller="someone else") == []
    page = client.runs(user=ref, page_size=3)
    assert listed(page_size=3, page_token=page.next_page_token) == [plain[1].id, plain[0].id]


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("shared", "message"),
    [("data_dir", "another service"), ("grpc", "listen.grpc"), ("http", "listen.http")],
)
def test_a_second_service_says_what_is_in_its_way(service, tmp_path, shared, message):
    ours = service.config
    config = (
        {shared: ours[shared]} if shared in ours else {"listen": {shared: ours["listen"][shared]}}
    )
    with pytest.raises(AssertionError, match=message):
        Service(tmp_path, config).start()


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")

    def make(name, *more):
        key = "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"
        files = "-keyout", f"{name}.key", "-out", f"{name}.crt", "-subj", f"/CN={name}"
        command = "openssl", "req", "-x509", "-config", "/dev/null", *key, *files, *more
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    make("ca", "-addext", "basicConstraints=critical,CA:TRUE", "-addext", "keyUsage=keyCertSign")
    signed = "-CA", "ca.crt", "-CAkey", "ca.key"
    make("server", *signed, "-addext", "subjectAltName=DNS:sandgate.test,IP:127.0.0.1")
    make("client", *signed)
    return folder


def mutual_tls(folder):
    names = {"cert": "server.crt", "key": "server.key", "client_ca": "ca.crt"}
    theirs = Tls(ca=folder / "ca.crt", cert=folder / "client.crt", key=folder / "client.key")
    return {key: str(folder / name) for key, name in names.items()}, theirs


@pytest.mark.thorough
def test_mutual_tls_covers_both_ports_but_not_the_probes(tmp_path, certificates):
    ours, theirs = mutual_tls(certificates)
    with running(tmp_path, {"tls": ours}) as service:
        with Client(service.grpc, token=service.token, tls=theirs) as client:
            assert client.execute("1").state == "succeeded"
        for tls in (None, Tls(ca=theirs.ca)):
            client = Client(service.grpc, token=service.token, tls=tls, retry_seconds=0)
            with client, pytest.raises(Unavailable):
                client.execute("1")

        context = ssl.create_default_context(cafile=theirs.ca)
        assert httpx2.get(f"{service.http}/healthz", verify=context).status_code == 200
        assert httpx2.post(f"{service.http}/mcp", verify=context).status_code == 403
        context.load_cert_chain(theirs.cert, theirs.key)
        assert httpx2.post(f"{service.http}/mcp", verify=context).status_code == 401


@pytest.mark.postgres
@pytest.mark.thorough
def test_replicas_forward_sessions_under_mutual_tls(tmp_path, certificates, postgres):
    ours, theirs = mutual_tls(certificates)
    config = {"tls": ours, "database_url": postgres.new_database()}
    with (
        running(tmp_path / "a", config) as first,
        running(tmp_path / "b", config) as second,
        Client(first.grpc, token=first.token, tls=theirs) as here,
        Client(second.grpc, token=first.token, tls=theirs, retry_seconds=0) as there,
        here.session() as session,
    ):
        here.execute("x = 7", session=session)
        assert there.execute("x", session=session).stdout == "7\n"


@pytest.mark.thorough
def test_a_trace_joins_the_callers_and_goes_on_to_the_server(tmp_path, bank, service):
    spans = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                spans.extend(span for scope in resource.scope_spans for span in scope.spans)
            self.send_response(200)
            self.end_headers()

    def traced(service):
        parent = ("traceparent", f"00-{'ab' * 16}-{'cd' * 8}-01")
        metadata = ("authorization", f"Bearer {service.token}"), parent
        with grpc.insecure_channel(service.grpc) as channel:
            request = pb.ExecuteRequest(code="print(await trace())")
            return SandgateServiceStub(channel).Execute(request, metadata=metadata).run.stdout

    with HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        tracing = {"endpoint": f"http://127.0.0.1:{collector.server_port}"}
        with running(tmp_path, bank.config(tracing=tracing)) as tracer:
            assert "ab" * 16 in traced(tracer)
        collector.shutdown()
    joined = {span.name for span in spans if span.trace_id.hex() == "ab" * 16}
    assert joined >= {"Execute", "run", "call"}
    assert traced(service) == "\n", "off unless configured"
