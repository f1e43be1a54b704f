"""Tokens, TLS, limits, metrics and draining, and callers that are slow or send too much."""

import gzip
import signal
import ssl
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import httpx
import pytest

from neurond import Client
from neurond.protocol.server_options import ServerOptions
from neurond.protocol.server_records import running_servers
from neurond_server.app import ports
from neurond_server.app.tls import self_signed
from neurond_server.service.permissions import RULES, Role
from neurond_server.transports.http.routes import ROUTES
from neurond_server.web.routing import PARAMETER
from support.operations import endless_job, metrics, neurond
from support.samples import constant
from support.servers import Daemon, wait_for
from support.web import client_of, connected, events_in, head, ok, refusal, rest_of


def token_of(daemon, role):
    return (daemon.home / f"{role}.token").read_text()


def test_every_route_needs_its_token(closed_server):
    with (
        client_of(closed_server) as stranger,
        client_of(closed_server, token_of(closed_server, "predict")) as app,
    ):
        for route in ROUTES:
            path = PARAMETER.sub("1", route.path)
            assert refusal(refused := stranger.request(route.method, path)) == (401, "NO_TOKEN", ""), path
            assert (app.request(route.method, path).status_code == 403) == (
                RULES[route.rpc].role > Role.PREDICT
            )
        assert refused.headers["www-authenticate"] == "Bearer" and "Authorization: Bearer" in refused.text
        assert [stranger.get(path).status_code for path in ("/v2/health/ready", "/v2", "/v2/models/a")] == [
            200,
            401,
            401,
        ]
        for path in ("/v1/networks/a/predict", "/v1/networks/a/predict?keep=x"):
            assert refusal(app.post(path, json={"dataset": "1"})) == (403, "NOT_ALLOWED", "inputs")
    with connected(closed_server, head("POST", "/v1/datasets", "Content-Length: 9999999")) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 401")  # before any of the body


def test_a_named_token_keeps_to_its_networks_and_its_streams_end_with_it(closed_server, name):
    with client_of(closed_server, token_of(closed_server, "admin")) as admin:
        secret = ok(admin.post("/v1/tokens", json={"name": name, "role": "train", "networks": name}))[
            "secret"
        ]
        with client_of(closed_server, secret) as team:
            for path, body in [
                ("/v1/networks/other/predict", [[1]]),
                ("/v1/networks/other/train", {"network": name, "rows": [[1]]}),
                ("/v2/models/other/infer", {"inputs": []}),
                ("/v1/compare", {"first": name, "second": "other"}),
            ]:
                assert refusal(team.post(path, json=body))[:2] == (403, "NOT_ALLOWED")
            assert team.post("/v1/networks/other/predict", content="x\n1\n").status_code == 403
            upload = head(
                "POST",
                "/v1/datasets",
                f"Authorization: Bearer {secret}",
                "Content-Length: 99",
                "Expect: 100-continue",
            )
            with connected(closed_server, upload) as connection:
                assert connection.recv(100).startswith(b"HTTP/1.1 100")
                ok(admin.delete(f"/v1/tokens/{name}"))
                assert rest_of(connection) == b""
            assert "has been revoked" in team.get("/v1/networks").text
    assert secret not in closed_server.log


def test_limits_refuse_early_and_calls_are_counted_as_grpcs_are(tight, caller):
    path, big = f"/v1/networks/{constant(caller, 'one', 1)}/predict", b"[" + b"[1]," * 400_000 + b"[1]]"
    series = 'neurond_prediction_calls_total{code="OK",network="one"}'
    with client_of(tight) as web:
        caller.predict("one", [[1]])  # gRPC counts a call before its reply, and HTTP may do so after
        before = metrics(tight)[series]
        ok(web.post(path, json=[[1]])), ok(web.post(path, content="1\n")), caller.predict("one", [[1]])
        wait_for(lambda: metrics(tight)[series] == before + 3)
        zipped = {"content-encoding": "gzip", "content-type": "application/json"}
        for options in (
            {"content": big},
            {"content": iter([big])},
            {"content": gzip.compress(big), "headers": zipped},
        ):
            response = web.post(path, **options)
            assert refusal(response)[:2] == (413, "LIMIT_REACHED") and "message_mib=1" in response.text
        assert "upload_mib=4" in web.post("/v1/datasets", content=iter([big] * 3)).text
        with connected(tight, head("POST", "/v1/datasets", f"Content-Length: {10**12}")) as connection:
            assert connection.recv(100).startswith(b"HTTP/1.1 413")
        with ExitStack() as uploads:
            for _ in range(8):
                uploads.enter_context(connected(tight, head("POST", "/v1/datasets", "Content-Length: 9")))
            wait_for(lambda: metrics(tight)["neurond_open_streams"] == 8)
            response = web.get("/v1/networks/one/save")
            assert refusal(response)[:2] == (429, "LIMIT_REACHED") and response.headers["retry-after"]
            ok(web.post(path, json=[[1]]))
        wait_for(lambda: metrics(tight)["neurond_open_streams"] == 0)


@pytest.mark.parametrize(
    "endless",
    [
        b"GET /v1/networks HTTP/1.1\r\nHost: localhost\r\nA: ",
        b"GET /",
        head("POST", "/v1/networks", "Transfer-Encoding: chunked") + b"0\r\nTrailer: ",
    ],
)
def test_a_header_without_end_is_refused(shared_server, endless):
    with connected(shared_server, endless, b"a" * 70_000) as connection:
        with suppress(OSError):
            connection.sendall(b"a" * 300_000)
        assert rest_of(connection).startswith(b"HTTP/1.1 431")


def test_an_offer_to_upgrade_loses_no_body(shared_server, remote, name):
    offer = "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABkAAQAAP__"
    path = f"/v1/networks/{constant(remote, name, 7)}/predict"
    sized = head("POST", path, *offer, "Content-Length: 5") + b"[[1]]"
    chunked = head("POST", path, *offer, "Transfer-Encoding: chunked", "Connection: close")
    with connected(shared_server, sized, sized, chunked, b"5\r\n[[1]]\r\n0\r\n\r\n") as connection:
        assert rest_of(connection).count(b":7.0}") == 3
    for nonsense in (head("CONNECT", "localhost:1"), b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"\x16\x03\x01"):
        with connected(shared_server, nonsense) as connection:
            assert rest_of(connection).startswith(b"HTTP/1.1 400")


def test_the_usual_port_goes_with_grpcs_and_any_other_will_do(tmp_path):
    def port_beside(listen):
        options = ports.listen_for_http(server, ServerOptions(home=tmp_path, listen=listen), None)
        return int(options.http.rpartition(":")[2])

    held, host = [], "127.0.80.1"  # a loopback address where no server of the user's is
    server = SimpleNamespace(shares_ports=False, service=SimpleNamespace())
    server.listen_for_http = lambda sockets, _: held.extend(sockets)
    found = [port_beside(f"{host}:{port}") for port in (50053, 50051, 50051)]
    for each in held:
        each.close()
    assert found[1] == 50080 and len(set(found)) == 3


def test_pipelined_requests_are_answered_up_to_a_bound(shared_server):
    request, earlier_log = head("GET", "/v2/health/live"), shared_server.log
    with connected(shared_server, request * 20, head("GET", "/v2", "Connection: close")) as connection:
        assert rest_of(connection).count(b"200 OK") == 21
    with connected(shared_server, request * 3000) as connection:
        assert rest_of(connection).count(b"200 OK") < 3000
    assert '"level": "error"' not in shared_server.log.removeprefix(earlier_log)


@pytest.mark.slow
def test_the_options_that_name_the_address(tmp_path, shared_server):
    def refused(*options):
        done = neurond("serve", "--home", tmp_path, "--listen", "127.0.0.1:0", *options)
        assert done.returncode == 1
        return done.stderr

    assert running_servers(shared_server.home)[0].http == shared_server.url
    assert "in use" in refused("--http", shared_server.url.removeprefix("http://"))
    assert "loopback only" in refused("--http", "0.0.0.0:0", "--no-token")


@pytest.mark.slow
def test_http_can_be_off_and_local_mode_never_loads_it(tmp_path):
    with Daemon(tmp_path / "home", "--http", "off") as daemon:
        assert daemon.url is None and running_servers(daemon.home)[0].http == ""
    imported = neurond("ls", NEUROND_HOME=tmp_path / "local", PYTHONPROFILEIMPORTTIME=1).stderr
    assert "neurond_server.service" in imported
    assert not any(name in imported for name in ("uvicorn", "uvloop", "neurond_server.web"))


@pytest.mark.slow
def test_tls_and_client_certificates(tmp_path):
    def context(*identity):
        context = ssl.create_default_context(cafile=server[0])
        if identity:
            context.load_cert_chain(*identity)
        return context

    folders = [tmp_path / name for name in ("server", "friend", "stranger")]
    server, friend, stranger = (folder.mkdir() or self_signed(folder, []) for folder in folders)
    options = "--tls-cert", server[0], "--tls-key", server[1], "--tls-client-ca", friend[0]
    with Daemon(tmp_path / "home", *options, "--drain-seconds", "1.5") as daemon:
        for verify in (context(), context(*stranger)):
            with client_of(daemon, verify=verify) as web, pytest.raises(httpx.TransportError):
                web.get("/v1/networks")
        with pytest.raises(httpx.TransportError):
            httpx.get(daemon.url.replace("https", "http") + "/v1/networks", trust_env=False)
        with client_of(daemon, verify=context(*friend)) as web:
            assert (
                ok(web.post("/v1/datasets", content=b"1\n" * 2_000_000))["dataset"]["size_bytes"] == "4000000"
            )
            # This one never acknowledges the server's close, which must disturb nothing.
            with (
                connected(daemon) as bare,
                context(*friend).wrap_socket(bare, server_hostname="localhost") as rude,
            ):
                rude.sendall(head("GET", "/v2", "Connection: close"))
                assert rude.recv(100).startswith(b"HTTP/1.1 200")
                assert daemon.stop() == 0
    assert '"level": "error"' not in daemon.log


@pytest.mark.slow
def test_stopping_lets_calls_end_and_tells_watchers(tmp_path):
    upload = head("POST", "/v1/datasets", "Content-Length: 4", "Expect: 100-continue")
    with (
        Daemon(tmp_path / "home", "--drain-seconds", "3") as daemon,
        Client(daemon.address) as client,
        client_of(daemon) as web,
        connected(daemon, upload) as finishing,
        connected(daemon, upload) as stalled,
        web.stream("GET", f"/v1/jobs/{endless_job(client).id}/events") as watching,
    ):
        assert b"100" in finishing.recv(100) and b"100" in stalled.recv(100)
        daemon.process.send_signal(signal.SIGTERM)
        assert list(events_in(watching.iter_lines()))[-1]["data"]["reason"] == "UNAVAILABLE"
        finishing.sendall(b"1\n2\n")
        assert rest_of(finishing).startswith(b"HTTP/1.1 200")
        assert rest_of(stalled) == b"" and daemon.process.wait(60) == 0
    assert '"level": "error"' not in daemon.log
