"""The client against a gRPC server whose faults the test chooses."""

import datetime
import ipaddress
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from sandgate import AsyncClient, Client, Tls, errors
from sandgate.client.endpoint import Endpoint
from sandgate.client.replies import Reply
from sandgate.v1 import sandgate_pb2 as pb
from sandgate.v1 import sandgate_pb2_grpc as rpc

DONE = pb.Run(id="r", state=pb.RUN_STATE_SUCCEEDED)


class Scripted:
    """Meets each request with the next step: a status to fail with, or a reply."""

    def __init__(self, *steps, address="127.0.0.1:0", credentials=None):
        self.steps, self.requests = list(steps), []
        self.server = grpc.server(ThreadPoolExecutor(4))
        rpc.add_SandgateServiceServicer_to_server(self, self.server)
        if credentials:
            port = self.server.add_secure_port(address, credentials)
        else:
            port = self.server.add_insecure_port(address)
        self.address = f"127.0.0.1:{port}"

    def __getattr__(self, method):
        def unary(request, context):
            self.requests.append(request)
            step = self.steps.pop(0) if len(self.steps) > 1 else self.steps[0]
            if isinstance(step, grpc.StatusCode):
                context.abort(step, "the cause")
            return step

        def stream(request, context):
            for step in unary(request, context):
                if isinstance(step, grpc.StatusCode):
                    context.abort(step, "the cause")
                yield step

        return stream if method in ("ExecuteStream", "WatchApprovals") else unary

    def __enter__(self):
        self.server.start()
        return self

    def __exit__(self, *_):
        self.server.stop(None).wait()


AWAY = grpc.StatusCode.UNAVAILABLE
REPLY = pb.ExecuteResponse(run=DONE)


def test_a_repeat_carries_the_same_request_id(connect):
    with Scripted(AWAY, grpc.StatusCode.CANCELLED, REPLY) as server:
        client = connect(server.address, token="t")
        assert client.execute("1").state == "succeeded"
        client.execute("1")
    first, second, third, other = (request.request_id for request in server.requests)
    assert first == second == third != other


def test_retries_end(connect):
    with Scripted(AWAY) as server, pytest.raises(errors.Unavailable, match="the cause"):
        connect(server.address, token="t", retry_seconds=0.1).execute("1")
    assert 1 < len(server.requests) < 10


def test_a_request_outlasts_a_restart(connect):
    with Scripted(REPLY) as old:
        client = connect(old.address, token="t")
        client.execute("1")
    new = []
    later = threading.Timer(
        0.2, lambda: new.append(Scripted(REPLY, address=old.address).__enter__())
    )
    later.start()
    try:
        assert client.execute("1").state == "succeeded"
    finally:
        later.join()
        new[0].__exit__()


def test_a_decision_on_a_whole_run_is_not_repeated(connect):
    with Scripted(AWAY, AWAY, pb.ApproveResponse()) as server:
        client = connect(server.address, token="t")
        with pytest.raises(errors.Unavailable):
            client.approve_all("r")
        assert len(server.requests) == 1
        client.approve("a")
        assert len(server.requests) == 3


@pytest.mark.parametrize(
    "error", [errors.InvalidRequest, errors.Forbidden, errors.Busy, errors.SandgateError]
)
def test_a_status_becomes_its_error_at_once(connect, error):
    with Scripted(grpc.StatusCode[error.status]) as server, pytest.raises(error) as raised:
        connect(server.address, token="t").execute("1")
    assert (raised.type, str(raised.value), len(server.requests)) == (error, "the cause", 1)


def test_nobody_listening_is_said_plainly(connect):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(errors.Unavailable, match=f"cannot reach Sandgate at {address}"):
            connect(address, token="t", retry_seconds=0).execute("1")


def test_a_watch_goes_on_after_a_break_and_repeats_nothing(connect):
    a, b = (pb.WatchApprovalsResponse(approval=pb.Approval(id=name)) for name in "ab")
    with Scripted([a, AWAY], [a, b]) as server:
        watch = connect(server.address, token="t").watch_approvals()
        assert [next(watch).id, next(watch).id] == ["a", "b"]


def test_a_stream_that_breaks_goes_on_where_it_was(connect):
    event = pb.ExecuteStreamResponse
    broken = [event(started="r"), event(stdout="ab"), AWAY]
    whole = [event(started="r"), event(stdout="a"), event(stdout="bc"), event(run=DONE)]
    with Scripted([AWAY], broken, whole) as server:
        first, *output, last = connect(server.address, token="t").stream("1")
    assert (first.run_id, [o.text for o in output], last.state) == ("r", ["ab", "c"], "succeeded")


def test_credentials_are_offered_again_only_as_asked(connect):
    waiting = pb.Run(id="r", state=pb.RUN_STATE_AWAITING_APPROVAL, approvals=[pb.Approval()])
    parked = pb.Run(id="r", state=pb.RUN_STATE_AWAITING_APPROVAL, needs_credentials=["crm"])
    steps = [pb.ExecuteResponse(run=run) for run in (waiting, parked, DONE)]
    with Scripted(*steps) as server:
        client = connect(server.address, token="t")
        client.execute("1", credentials={"crm": {"x-key": "1"}, "mail": {"x-key": "2"}})
        assert client.wait("r").state == "succeeded"
    assert list(server.requests[-1].credentials) == [
        pb.Credential(server="crm", headers={"x-key": "1"})
    ]


def test_a_large_reply_arrives(connect):
    with Scripted(pb.ReadFileResponse(data=bytes(9 << 20))) as server:
        assert len(connect(server.address, token="t").read_file("r", "big")) == 9 << 20


def certificate(folder, name):
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
    pem, files = serialization.Encoding.PEM, (folder / f"{name}.crt", folder / f"{name}.key")
    signed = builder.add_extension(loopback, critical=False).sign(key, hashes.SHA256())
    files[0].write_bytes(signed.public_bytes(pem))
    plain = (serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    files[1].write_bytes(key.private_bytes(pem, *plain))
    return files


def test_mutual_tls(connect, tmp_path, monkeypatch):
    (ca, server_key), (cert, key) = certificate(tmp_path, "server"), certificate(tmp_path, "client")
    pair = (server_key.read_bytes(), ca.read_bytes())
    credentials = grpc.ssl_server_credentials([pair], cert.read_bytes(), require_client_auth=True)
    with Scripted(REPLY, credentials=credentials) as server:
        assert connect(server.address, token="t", tls=Tls(ca, cert, key)).execute("1").id == "r"
        for wrong in (False, Tls(ca), Tls(cert, cert, key)):
            with pytest.raises(errors.Unavailable):
                connect(server.address, token="t", tls=wrong, retry_seconds=0).execute("1")
        for part, file in {"CA": ca, "CERT": cert, "KEY": key}.items():
            monkeypatch.setenv(f"SANDGATE_TLS_{part}", str(file))
        assert connect(server.address, token="t").execute("1").id == "r"


def test_the_token_file_is_only_for_this_machine(tmp_path, monkeypatch):
    """An `Endpoint` only works out what would be sent. It connects to nothing."""
    (tmp_path / "sandgate").mkdir()
    (tmp_path / "sandgate" / "token").write_text("from-file\n")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for near in (None, "localhost:1", "[::1]:1", "unix:socket"):
        assert Endpoint(near, None, None).metadata == (("authorization", "Bearer from-file"),)
    for far in ("gate.invalid:1", "127.0.0.1.invalid:1", "localhost.invalid:1"):
        with pytest.raises(errors.Unauthenticated, match="SANDGATE_TOKEN"):
            Endpoint(far, None, None)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"timeout": 1}, TypeError, "timeout_seconds"),
        ({"timeout_seconds": 0}, errors.InvalidRequest, "above zero"),
        ({"files": ["a/x.csv", "b/x.csv"]}, errors.InvalidRequest, "same name"),
        ({"tools": ["lookup"]}, errors.InvalidRequest, "not a tool"),
    ],
)
def test_a_bad_keyword_is_refused_before_anything_is_sent(options, error, message):
    with Scripted(REPLY) as server, Client(server.address, token="t") as client:
        with pytest.raises(error, match=message):
            client.execute("1", **options)
        assert not server.requests


def test_the_clients_are_twins():
    public = [{name for name in dir(kind) if name[0] != "_"} for kind in (Client, AsyncClient)]
    assert public[0] == public[1]


@pytest.mark.parametrize("view", Reply.__subclasses__())
def test_a_reply_declares_the_fields_of_its_message(view):
    fields = {field.name for field in getattr(pb, view.__name__).DESCRIPTOR.fields}
    assert set(view.__annotations__) == fields | {name.removesuffix("_json") for name in fields}


def test_importing_the_client_loads_none_of_the_service():
    probe = """
import sys, sandgate.errors
assert "grpc" not in sys.modules
from sandgate import Client
print(*sys.modules)"""
    loaded = subprocess.check_output([sys.executable, "-c", probe], text=True).split()
    ours = {name.split(".")[1] for name in loaded if name.startswith("sandgate.")}
    assert ours == {"client", "errors", "message_size", "nesting", "v1"}
    assert not {"pydantic", "mcp", "sqlalchemy", "typer", "uvloop"} & set(loaded)
