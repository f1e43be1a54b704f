"""Named tokens: what each may reach, how it is revoked, and what is recorded of it."""

import json
import queue
import re
import threading
from contextlib import ExitStack, contextmanager

import grpc
import pytest
import sqlalchemy as sql
from google.protobuf.message_factory import GetMessageClass

from neurond import AccessError, AlreadyExistsError, Client, InvalidInputError, NotFoundError
from neurond.protocol.server_options import ServerOptions
from neurond.v1 import service_pb2 as pb
from neurond.v1.service_pb2_grpc import NetworkServiceStub
from neurond_server.app.server import Server
from neurond_server.common.limits import LIMITS
from neurond_server.service.access import OwnTokens
from neurond_server.service.permissions import RULES
from neurond_server.transports.open_inference import SERVICE as INFERENCE
from support.operations import X, Y, constant, neurond, plain_channel, status_of
from support.servers import wait_for

OWN = OwnTokens(admin="a" * 16, predict="p" * 16)
METHODS = {
    method.name: method
    for service in (pb.DESCRIPTOR.services_by_name["NetworkService"], INFERENCE)
    for method in service.methods
}
ROW = {"rows": [{"list_value": {"values": [{"number_value": 1}] * 4}}]}


class Site:
    """A server with no workers, so that its jobs stay queued, and clients for its tokens."""

    def __init__(self, stack, home, shared=None):
        urls = {"database": shared.database, "blobs": shared.blobs} if shared else {}
        self.server = Server(ServerOptions(home=home, workers=0, **urls), tokens=OWN)
        self.address, self._stack = f"127.0.0.1:{self.server.grpc.listen('127.0.0.1:0')}", stack
        self.server.start()
        stack.callback(self.server.stop)
        self.channel = stack.enter_context(plain_channel(self.address))
        self.stub, self.admin = NetworkServiceStub(self.channel), self.client(OWN.admin)

    def client(self, secret):
        client = self._stack.enter_context(Client(self.address, token=secret))
        client.header = [("authorization", f"Bearer {secret}")]
        return client

    def grant(self, name, role, networks):
        return self.client(self.admin.create_token(name, role=role, networks=networks).secret)

    def error(self, client, name, /, **fields):
        """The status and text that any RPC gives for one request. A field may be a dotted path."""
        method = METHODS[name]
        request = GetMessageClass(method.input_type)()
        for path, value in fields.items():
            table, _, field = path.rpartition(".")
            setattr(getattr(request, table) if table else request, field, value)
        call = self.channel.unary_stream(f"/{method.containing_service.full_name}/{name}")
        try:
            list(call(request.SerializeToString(), metadata=client.header, timeout=30))
        except grpc.RpcError as error:
            return error.code().name, error.details()
        return "OK", ""

    @contextmanager
    def stream(self, method, client, first):
        """A stream that has had one reply, and is left open."""
        (requests := queue.SimpleQueue()).put(first)
        replies = getattr(self.stub, method)(iter(requests.get, None), metadata=client.header, timeout=60)
        try:
            next(replies)
            yield replies
        finally:
            requests.put(None)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def site(stack, tmp_path):
    return Site(stack, tmp_path / "store")


@pytest.fixture(params=["local", pytest.param("shared", marks=pytest.mark.slow)])
def shared(request):
    return request.getfixturevalue("new_shared")() if request.param == "shared" else None


def test_each_role_opens_its_own_calls_and_those_of_the_roles_before(site):
    def opened(role, networks="*"):
        client = site.grant(f"{role}-{len(networks)}", role, networks)
        return {name for name in METHODS if site.error(client, name)[0] != "PERMISSION_DENIED"}

    predict, read, train, admin = map(opened, ["predict", "read", "train", "admin"])
    assert predict < read < train < admin == METHODS.keys()
    assert {name for name in predict if not name.startswith(("Model", "Server"))} == {
        "Predict",
        "Classify",
        "PredictStream",
    }
    changing = ("Create", "Delete", "Set", "Reset", "Rollback", "Prune", "Cancel", "Upload", "Train", "Learn")
    assert not [name for name in read if name.startswith((*changing, "Load"))]
    assert admin - opened("admin", "a-*") == {"Backup", "Restore", "CheckStore"}
    assert admin - train >= {"DeleteNetwork", "CreateToken", "ListTokens", "RevokeToken", "Backup"}


def test_an_rpc_with_no_rule_is_refused_even_to_the_admin(site, monkeypatch):
    monkeypatch.delitem(RULES, "ListNetworks")
    with pytest.raises(AccessError, match="no rule for ListNetworks"):
        site.admin.list_networks()


def test_no_call_tells_another_teams_things_from_those_that_do_not_exist(site):
    ours, theirs = site.grant("ours", "admin", "a-*"), site.grant("theirs", "train", "b-*")
    constant(ours, "a-net"), constant(theirs, "b-net")
    job, dataset = theirs.start_training("b-net", X, Y).id, theirs.upload(X).id
    kinds = {
        "networks": ("b-net", "b-not", "PERMISSION_DENIED"),
        "jobs": (job, "0" * len(job), "NOT_FOUND"),
        "datasets": (dataset, "0" * 20 + dataset[20:], "NOT_FOUND"),
    }
    for name in METHODS:
        allowed = dict.fromkeys(RULES[name].networks, "a-net")
        for kind, (real, absent, status) in kinds.items():
            for field in getattr(RULES[name], kind):
                code, text = site.error(ours, name, **allowed | {field: real})
                assert code == status, (name, field)
                text = text.replace(real[:20], absent[:20])  # errors cut a long id short
                assert (code, text) == site.error(ours, name, **allowed | {field: absent})
    assert theirs.get_job(job).state == "queued" and theirs.get_dataset(dataset)
    with pytest.raises(AccessError, match="b-net"):
        ours.compare("a-net", "b-net@1", X, Y)
    assert site.error(ours, "ModelReady", name="a-net", version="1")[0] == "OK"


def test_lists_hold_only_a_teams_own_in_full_pages(stack, tmp_path, shared):
    site = Site(stack, tmp_path, shared)
    team, own = site.grant("team", "admin", "a_*,c.d"), ["a_1", "a_2", "a_3", "c.d"]
    for number, name in enumerate(sorted([*own, "A_1", "a-2", "b", "c-d", "c.de"])):
        client = team if name in own else site.admin
        client.start_training(name, {"x": [number, 1], "y": [0, 1]}, target="y")
        site.admin.create_token(f"for-{name}", role="read", networks=name)

    def pages(things):
        method, found, token = f"List{things}", [], ""
        while token or not found:
            request = GetMessageClass(METHODS[method].input_type)(page_size=2, page_token=token)
            page = getattr(site.stub, method)(request, metadata=team.header)
            found, token = [*found, getattr(page, things.lower())], page.next_page_token
        return found

    assert [{each.name for each in page} for page in pages("Networks")] == [{*own[:2]}, {*own[2:]}]
    assert [[each.network for each in page] for page in pages("Jobs")] == [own[:1:-1], own[1::-1]]
    assert [[each.networks for each in page] for page in pages("Datasets")] == [["a_*,c.d"] * 2] * 2
    assert {each.name for page in pages("Tokens") for each in page} == {"team", *(f"for-{n}" for n in own)}
    assert len(site.admin.list_datasets()) == len(site.admin.list_jobs()) == 9


def test_teams_that_upload_the_same_rows_each_have_their_own_dataset(site):
    ours, theirs = site.grant("ours", "train", "a-*"), site.grant("theirs", "train", "b-*")
    kept, dropped = ours.upload(X), theirs.upload(X)
    theirs.delete_dataset(dropped.id)
    constant(ours, "a-net", 7)
    for colleague in (site.grant("same", "read", "a-*"), site.grant("wider", "read", "a*"), site.admin):
        assert colleague.list_datasets() == [kept] and (colleague.predict("a-net", kept) == 7).all()
    with pytest.raises(NotFoundError):
        site.grant("narrower", "read", "a-net").predict("a-net", kept)
    with pytest.raises(AccessError, match="stored datasets"):
        site.grant("service", "predict", "a-*").predict("a-net", kept)


def test_a_request_id_repeats_only_its_own_tokens_call(site):
    one, other = site.grant("one", "train", "a-*"), site.grant("other", "train", "a-*,b")
    create = {"name": "a-net", "request_id": "1"}
    found = [site.error(client, "CreateNetwork", **create)[0] for client in (one, one, other, site.admin)]
    assert found == ["OK", "OK", "ALREADY_EXISTS", "ALREADY_EXISTS"]
    job = one.start_training("a-net", X, Y)
    job.cancel()
    for method, target in {
        "DeleteJob": {"job_id": job.id},
        "DeleteDataset": {"id": one.upload(X).id},
    }.items():
        found = [site.error(client, method, **target, request_id="1")[0] for client in (one, one, other)]
        assert found == ["OK", "OK", "NOT_FOUND"]
    assert site.error(one, "CreateNetwork", name="a-2", request_id="1" * 101)[0] == "INVALID_ARGUMENT"


def test_a_teams_admin_manages_only_tokens_within_its_pattern(site):
    lead = site.grant("lead", "admin", "a-*")
    site.grant("theirs", "read", "b-*")
    made = lead.create_token("ci", role="admin", networks="a-x*, a-y")
    assert (made.creator, made.networks) == ("lead", "a-x*,a-y")
    assert made.secret not in repr(made) + made._repr_html_()
    for wider in ("*", "a*", "a-x,b-x", "*-x"):
        with pytest.raises(AccessError, match="wider"):
            lead.create_token("wide", role="read", networks=wider)
    with pytest.raises(NotFoundError):
        lead.revoke_token("theirs")
    assert lead.revoke_token("ci").revoke_time == lead.revoke_token("ci").revoke_time >= made.create_time
    with pytest.raises(AlreadyExistsError):
        lead.create_token("ci", role="read", networks="a-x")
    for field, value in [("name", "Admin"), ("name", "a b"), ("role", "none"), ("networks", "")]:
        with pytest.raises(InvalidInputError) as refusal:
            lead.create_token(**{"name": "new", "role": "read", "networks": "a-x", field: value})
        assert refusal.value.field == field


def test_revoking_ends_a_tokens_streams_and_no_others(site):
    doomed, other = site.grant("doomed", "train", "net"), site.grant("other", "predict", "net")
    constant(doomed, "net", 7)
    job = doomed.start_training("net", X, Y)
    predict = pb.PredictStreamRequest(network="net", inputs=ROW)
    learn = pb.LearnRequest(network="net", inputs=ROW, targets={"rows": [{"number_value": 1}]})
    with (
        site.stream("PredictStream", other, predict) as spared,
        site.stream("PredictStream", doomed, predict) as predicting,
        site.stream("Learn", doomed, learn) as learning,
    ):
        next(training := site.stub.Train(pb.TrainRequest(network="net", inputs=ROW), metadata=doomed.header))
        site.admin.revoke_token("doomed")
        with pytest.raises(AccessError, match="revoked"):
            doomed.predict("net", X[:1])
        for replies in (predicting, learning, training):
            assert status_of(lambda replies=replies: list(replies)) == "CANCELLED"
        with pytest.raises(AccessError, match="revoked"):
            job.result()
        assert not spared.done()
    wait_for(lambda: site.server.counts.totals().by_method.get("Learn"))
    assert len(site.admin.list_versions("net")) == 1


def test_a_request_that_arrives_after_its_token_is_revoked_is_refused(site):
    doomed, requests = site.grant("doomed", "train", "net"), queue.SimpleQueue()
    create = site.channel.stream_unary("/neurond.v1.NetworkService/CreateNetwork")
    call = create.future(iter(requests.get, None), metadata=doomed.header)
    wait_for(lambda: site.server.grpc._pending._since)
    site.admin.revoke_token("doomed")
    requests.put(pb.CreateNetworkRequest(name="net").SerializeToString()), requests.put(None)
    assert call.code().name == "UNAUTHENTICATED" and not site.admin.list_networks()


def test_replicas_take_a_new_token_at_once_and_soon_drop_a_revoked_one(stack, tmp_path, shared):
    first, second = (Site(stack, tmp_path / (each if shared else ""), shared) for each in "ab")
    constant(first.admin, "net", 7)
    for number in range(5):  # more than would happen to follow a poll
        secret = first.admin.create_token(f"t{number}", role="predict", networks="net").secret
        client = second.client(secret)
        assert client.predict("net", X[:1]) == 7
    request = pb.PredictStreamRequest(network="net", inputs=ROW)
    with second.stream("PredictStream", client, request) as replies:
        first.admin.revoke_token("t4")
        assert status_of(lambda: list(replies)) == "CANCELLED"
    with pytest.raises(AccessError, match="revoked"):
        client.predict("net", X[:1])


def test_predicting_with_a_named_token_runs_no_sql(site):
    client, threads = site.grant("service", "predict", "n*"), set()
    constant(site.admin, "net", 7)
    client.predict("net", X[:1])

    def note(*_):
        threads.add(threading.current_thread().name)

    sql.event.listen(site.server.store.database._engine, "before_cursor_execute", note)
    assert all(client.predict("net", X[:1]) == 7 for _ in range(20))
    assert wait_for(lambda: threads) == {"background"}


def test_a_backup_carries_tokens_but_no_secret(site, stack, tmp_path):
    constant(site.admin, "net", 7)
    valid, revoked = (site.admin.create_token(name, role="predict", networks="net") for name in "ab")
    site.admin.revoke_token("b")
    site.admin.backup(tmp_path / "backup")
    for file in (tmp_path / "backup", *(tmp_path / "store").glob("catalogue*")):
        assert valid.secret.encode() not in file.read_bytes()
    copy = Site(stack, tmp_path / "copy")
    assert copy.admin.restore(tmp_path / "backup").tokens == ["a"]
    assert copy.client(valid.secret).predict("net", X[:1]) == 7
    with pytest.raises(AccessError, match="revoked"):
        copy.client(revoked.secret).predict("net", X[:1])


def test_busy_tokens_leave_streams_for_others_and_for_the_admin(stack, tmp_path, monkeypatch):
    monkeypatch.setattr(LIMITS, "streams", 4)
    site, request = Site(stack, tmp_path), pb.PredictStreamRequest(network="net", inputs=ROW)
    constant(site.admin, "net")

    def fill(client):
        for count in range(100):
            try:
                stack.enter_context(site.stream("PredictStream", client, request))
            except grpc.RpcError as error:
                assert error.code().name == "RESOURCE_EXHAUSTED"
                return count
        return None

    assert [fill(site.grant(f"t{number}", "admin", "*")) for number in range(6)] == [4, 4, 2, 1, 1, 0]
    assert fill(site.admin) == 4 and site.admin.predict("net", X[:1]) == 0


def test_changes_are_logged_and_recorded_with_their_tokens_name(closed_server, name):
    server = {"NEUROND_SERVER": closed_server.address, "NEUROND_HOME": closed_server.home}
    made = neurond("grant", f"{name}-ci", "--role", "train", "--networks", name, "--json", **server)
    token = json.loads(made.stdout)
    with (
        Client(closed_server.address, token=token["secret"]) as team,
        Client(closed_server.address, home=closed_server.home) as admin,
    ):
        team.create_network(name, "4,1")
        first, second = (client.train(name, X, Y, epochs=1, promote=True) for client in (team, admin))
        team.rollback(name), team.delete_job(first.job_id)
        moves = [(move.action, move.token_name) for move in team.history(name).moves]
        admin.revoke_token(token["name"])
    assert moves == [("rollback", token["name"]), ("train", "admin"), ("train", token["name"])]
    assert first.details.lineage.token_name == token["name"] != first.details.lineage.author
    assert first.details.lineage.scored_rows_id == second.details.lineage.scored_rows_id

    def logged(event, field):
        return [(e[field], e["token"]) for e in closed_server.events(event) if e.get("network") == name]

    assert wait_for(lambda: logged("published", "version")[1:]) == [(2, "admin")]
    assert logged("published", "version")[0] == (1, token["name"])
    assert logged("job accepted", "job")[0] == (first.job_id, token["name"])
    calls = {method for method, who in logged("call", "method") if who == token["name"]}
    assert calls >= {"CreateNetwork", "Train", "RollbackAlias", "DeleteJob"}
    for event in ("token created", "token revoked"):
        assert (token["name"], "admin") in [(e["name"], e["token"]) for e in closed_server.events(event)]
    listing = neurond("tokens", **server).stdout
    assert re.search(rf"^{token['name']} +train +admin +[\d :-]+  {name}$", listing, re.MULTILINE)
    assert token["secret"] not in closed_server.log + listing
