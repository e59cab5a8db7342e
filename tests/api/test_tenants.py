"""Every RPC, with another tenant's ids, with each role missing, and with no token."""

import re
from pathlib import Path

import grpc
import pytest
from grpc import StatusCode

import sandgate
from sandgate.errors import Busy
from sandgate.v1 import sandgate_pb2 as pb
from sandgate.v1.sandgate_pb2_grpc import SandgateServiceStub
from tests.harness import running

ROLES = {"run", "approve", "audit"}
KEYS = {"owner": ("acme", ROLES), "stranger": ("globex", ROLES), "hasty": ("initech", ROLES)}
KEYS |= {role: ("acme", {role}) for role in ROLES}

RUN, APPROVE, AUDIT = {"run"}, {"approve"}, {"audit"}
# Each RPC: the roles that may call it, and a request that names what the tenant `acme` has.
RPCS = {
    "Execute": (RUN, lambda it: {"code": "1", "session_id": it["session"]}),
    "ExecuteStream": (RUN, lambda it: {"request": {"code": "1", "retry_of": it["ended"]}}),
    "CallTool": (RUN, lambda it: {"tool": "bank.tick"}),
    "GetRun": (ROLES, lambda it: {"run_id": it["waiting"]}),
    "WaitRun": (ROLES, lambda it: {"run_id": it["waiting"]}),
    "CancelRun": (RUN, lambda it: {"run_id": it["waiting"]}),
    "AnswerRun": (RUN, lambda it: {"run_id": it["asking"], "answers": [{"id": it["request"]}]}),
    "ListCalls": (ROLES, lambda it: {"run_id": it["waiting"]}),
    "ReadFile": (ROLES, lambda it: {"run_id": it["ended"], "name": "a.txt"}),
    "Approve": (APPROVE, lambda it: {"approval_ids": [it["approval"]]}),
    "Deny": (APPROVE, lambda it: {"run_id": it["waiting"]}),
    "CloseSession": (RUN, lambda it: {"session_id": it["session"]}),
    "DeleteScript": (RUN, lambda it: {"name": "ours"}),
}
# These name nothing. What they return is checked instead.
LISTS = {
    "ListRuns": (AUDIT, lambda it: {}),
    "ListRecords": (AUDIT, lambda it: {}),
    "ListApprovals": (APPROVE | AUDIT, lambda it: {}),
    "WatchApprovals": (APPROVE | AUDIT, lambda it: {}),
    "ListTools": (ROLES, lambda it: {}),
    "SearchTools": (ROLES, lambda it: {"query": "pays"}),
    "DescribeTools": (ROLES, lambda it: {}),
    "GetPrompt": (RUN, lambda it: {}),
}
MAKERS = {
    "OpenSession": (RUN, lambda it: {}),
    "SaveScript": (RUN, lambda it: {"name": "ours", "code": "2"}),
}
EVERY = RPCS | LISTS | MAKERS


@pytest.fixture(scope="module")
def service(tmp_path_factory, bank):
    keys = [
        {"name": name, "token": f"token-of-{name}", "tenant": tenant, "roles": list(roles)}
        for name, (tenant, roles) in KEYS.items()
    ]
    config = bank.config(keys=keys, tenant_limits={"concurrent_runs": 6, "sessions": 50})
    config["mcpServers"]["bank"]["tenants"] = ["acme"]
    with running(tmp_path_factory.mktemp("tenants"), config) as service:
        yield service


@pytest.fixture
def acme(service, ref):
    owner = service.client("token-of-owner")
    waiting = owner.execute(f"await pay(reference='{ref}')")
    asking = owner.execute("await mine()", tools=[sandgate.ToolDefinition("mine", read_only=True)])
    owner.save_script("ours", "1")
    with owner.session() as session:
        yield {
            "waiting": waiting.id,
            "approval": waiting.approvals[0].id,
            "asking": asking.id,
            "request": asking.tool_requests[0].id,
            "ended": owner.execute("open('output/a.txt', 'w').close()").id,
            "session": session.id,
        }
    owner.cancel(waiting.id)
    owner.cancel(asking.id)


def invoke(service, key, name, acme, timeout=30):
    """Returns the status and the first reply."""
    request = getattr(pb, f"{name}Request")(**EVERY[name][1](acme))
    metadata = [("authorization", f"Bearer token-of-{key}")] if key else []
    with grpc.insecure_channel(service.grpc) as channel:
        try:
            method = getattr(SandgateServiceStub(channel), name)
            reply = method(request, metadata=metadata, timeout=timeout)
            return StatusCode.OK, next(reply) if isinstance(reply, grpc.Call) else reply
        except grpc.RpcError as error:
            return error.code(), None


def test_the_table_names_every_rpc():
    assert set(EVERY) == set(pb.DESCRIPTOR.services_by_name["SandgateService"].methods_by_name)


@pytest.mark.parametrize("name", EVERY)
def test_an_rpc_needs_a_token_its_role_and_its_tenant(service, acme, name):
    roles = EVERY[name][0]
    for key in (None, "nobody"):
        assert invoke(service, key, name, acme)[0] is StatusCode.UNAUTHENTICATED
    for role in ROLES - roles:
        assert invoke(service, role, name, acme)[0] is StatusCode.PERMISSION_DENIED

    quiet = name == "WatchApprovals"
    status, seen = invoke(service, "stranger", name, acme, timeout=0.7 if quiet else 30)
    if name in RPCS:
        assert status is StatusCode.NOT_FOUND
    else:
        assert status is (StatusCode.DEADLINE_EXCEEDED if quiet else StatusCode.OK)
    owner = service.client("token-of-owner")
    assert owner.get(acme["waiting"]).state == "awaiting_approval"
    assert owner.call_tool("saved.ours").stdout == "1"

    for role in roles:
        status, shown = invoke(service, role, name, acme)
        assert status is StatusCode.OK
    if name in LISTS:
        ours = acme["waiting"] if name in ("ListRuns", "ListRecords") else "pay"
        assert ours in str(shown)
        assert ours not in str(seen)


def test_request_ids_are_per_tenant(service, ref):
    keys = "token-of-owner", "token-of-hasty"
    runs = [service.client(key).execute("1", request_id=ref) for key in keys]
    assert runs[0].id != runs[1].id


def test_a_tenant_at_its_limit_is_refused_and_others_are_not(service):
    hasty = service.client("token-of-hasty")
    held = [next(hasty.stream("await asyncio.sleep(60)")).run_id for _ in range(6)]
    with pytest.raises(Busy, match="concurrent_runs"):
        hasty.execute("1")
    assert service.client("token-of-owner").execute("1").state == "succeeded"
    for run_id in held:
        hasty.cancel(run_id)
    assert hasty.execute("1").state == "succeeded"


def test_the_reference_lists_every_rpc_with_its_roles():
    page = (Path(__file__).parents[2] / "docs/api.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| ([a-z, ]+) \|", page, re.MULTILINE)
    listed = {name: ROLES if roles == "any" else set(roles.split(", ")) for name, roles in rows}
    assert listed == {name: roles for name, (roles, _) in EVERY.items()}
