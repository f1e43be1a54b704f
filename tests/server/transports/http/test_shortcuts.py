"""A request that repeats an earlier one's head is treated just as the first was."""

import asyncio
import json
import socket
import time
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from neurond import Client
from neurond.protocol.server_options import ServerOptions
from neurond_server.app.server import Server
from neurond_server.transports.http.answers import SharedAnswers
from neurond_server.web import listener
from neurond_server.web.body_memory import BodyMemory
from neurond_server.web.exchange import Exchange
from support.samples import customers, unique_name
from support.servers import wait_for
from support.web import client_of

ROW = {name: cell for name, cell in customers()[0].items() if name != "churned"}


def request(network, rows, *headers, query="", length=None, **options):
    body = json.dumps({"rows": rows, **options}).encode()
    lines = [f"POST /v1/networks/{network}/predict{query} HTTP/1.1", "Host: 127.0.0.1", *headers]
    return "\r\n".join([*lines, f"Content-Length: {length or len(body)}", "", ""]).encode() + body


@contextmanager
def connected(server):
    """Yields a function that sends pieces, each in a packet of its own, and reads `count` responses."""
    url = urlsplit(server.url)
    with socket.create_connection((url.hostname, url.port), 60) as link, link.makefile("rb") as file:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

        def response():
            status, *lines = iter(lambda: file.readline().strip(), b"")
            headers = dict(line.split(b": ", 1) for line in lines)
            headers.pop(b"date", None)
            return int(status.split()[1]), file.read(int(headers.get(b"content-length", 0))), headers

        def exchange(*pieces, count=1):
            for index, piece in enumerate(pieces):
                time.sleep(0.01 * bool(index))
                link.sendall(piece)
            return [response() for _ in range(count)]

        yield exchange


def first_response(server, data):
    with connected(server) as exchange:
        return exchange(data)[0]


@pytest.fixture(scope="module")
def doubler(remote):
    remote.create_network(name := unique_name(), "1,1", weights=[([[2]], [0])])
    remote.predict(name, [[1]])
    return name


def test_later_requests_get_what_a_first_would(shared_server, remote, classifier, doubler):
    remote.classify(classifier, [ROW])
    requests = [
        *(request(classifier, [ROW | {"plan": plan}]) for plan in ("pro", "a new and longer one", None)),
        *(request(classifier, rows) for rows in ([ROW | {"age": "old"}], [], [ROW] * 3, [ROW] * 70)),
        request(classifier, [ROW], reasons=1),
        request(classifier, [ROW], interval=0.9),
        request(classifier, [ROW], query="?keep=plan"),
        request(classifier, [ROW], "Accept: text/csv"),
        request(classifier, [ROW], "Sec-Fetch-Site: cross-site"),
        *(request(doubler, [[x]], f"X-Request-Id: {x}") for x in (1, 3e38, 250)),
    ]
    expected = [first_response(shared_server, each) for each in requests]
    assert {status for status, _, _ in expected} == {200, 400, 403}
    with connected(shared_server) as exchange:
        for each, response in zip(requests * 2, expected * 2, strict=True):
            assert exchange(each) == [response]
            assert exchange(each[:-9], each[-9:]) == [response]
        assert exchange(b"".join(requests), count=len(requests)) == expected


def test_a_body_is_never_taken_for_a_request(shared_server, doubler):
    inner, last = request(doubler, [[1]]), request(doubler, [[4]])
    refused = f"POST /v1/nothing HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {len(inner)}\r\n\r\n".encode()
    with connected(shared_server) as exchange:
        assert [exchange(each)[0][0] for each in (inner, inner, refused)] == [200, 200, 404]
        assert exchange(inner, last) == [first_response(shared_server, last)]


def test_a_head_with_two_lengths_is_refused(shared_server, doubler):
    with connected(shared_server) as exchange:
        assert exchange(request(doubler, [[1]], "X-Request-Id: 1"))[0][0] == 200
        assert exchange(request(doubler, [[1]], "Content-Length: 15"))[0][0] == 400


def test_a_token_serves_only_its_own_requests_and_only_until_revoked(closed_server, name):
    with (
        Client(closed_server.address, home=closed_server.home) as admin,
        connected(closed_server) as exchange,
    ):
        admin.create_network(name, "1,1", weights=[([[2]], [0])])
        admin.predict(name, [[1]])
        secret = admin.create_token(name, role="predict", networks=name).secret
        known, stranger = request(name, [[1]], f"Authorization: Bearer {secret}"), request(name, [[1]])
        exchange(known)
        assert [status for status, _, _ in exchange(stranger + known, count=2)] == [401, 200]
        assert [exchange(each)[0][0] for each in (stranger, known, known)] == [401, 200, 200]
        admin.revoke_token(name)
        assert exchange(known)[0][0] == 401


def test_a_session_that_has_ended_is_refused_on_a_connection_that_it_had_used(closed_server, name):
    with (
        Client(closed_server.address, home=closed_server.home) as admin,
        client_of(closed_server, (closed_server.home / "admin.token").read_text()) as web,
        connected(closed_server) as exchange,
    ):
        admin.create_network(name, "1,1", weights=[([[2]], [0])])
        admin.predict(name, [[1]])
        session = f"Bearer {web.post('/console/session').json()['session']}"
        asked = request(name, [[1]], f"Authorization: {session}")
        assert [exchange(asked)[0][0] for _ in range(3)] == [200] * 3
        web.delete("/console/session", headers={"authorization": session}).raise_for_status()
        assert exchange(asked)[0][0] == 401


def test_the_next_answer_follows_a_promotion_and_is_counted(shared_server, remote, doubler, name, tmp_path):
    remote.save(doubler, tmp_path / "model")
    with connected(shared_server) as exchange:
        for version in (1, 2):
            remote.load(name, tmp_path / "model")
            bodies = [exchange(request(name, [[1]]))[0][1] for _ in range(4)]
            assert [json.loads(body)["version"] for body in bodies] == [version] * 4
    assert remote.monitor(name).rows == 4


def test_a_caller_that_waits_to_be_asked_for_the_body_is_asked_every_time(shared_server, doubler):
    head, end, body = request(doubler, [[1]], "Expect: 100-continue").partition(b"\r\n\r\n")
    with connected(shared_server) as exchange:
        assert [exchange(each)[0][0] for each in [head + end, body] * 3] == [100, 200] * 3


@pytest.fixture
def bare(monkeypatch):
    """A listener whose answers say which way they came, and which closes a connection idle for 3 s."""

    def shortcut(body, respond):
        answer = bytes(1 << 20) if b"large" in body else b"shortcut"
        taken.append(body)
        asyncio.get_running_loop().call_soon(respond, None if b"late" in body else answer)
        return True

    async def app(*asgi):
        await (exchange := Exchange(*asgi, BodyMemory())).body()
        exchange.leave_shortcut(shortcut)
        await exchange.respond(b"usual")

    taken = []
    monkeypatch.setattr(listener, "_IDLE_SECONDS", 3)
    port = socket.create_server(("127.0.0.1", 0))
    url, server = f"http://127.0.0.1:{port.getsockname()[1]}", listener.Listener(app, [port], None)
    server.start()
    yield SimpleNamespace(url=url, taken=taken, connections=server._server.server_state.connections)
    server.drain(0)()


def test_only_the_length_and_tracing_headers_may_differ(bare):
    asked = [
        ("usual", request("a", [1], "traceparent: 1")),
        ("shortcut", request("a", [1, 22], "traceparent: 2")),
        ("usual", request("a", ["late"], "traceparent: 3")),
        ("usual", request("b", [1], "traceparent: 4")),
        ("usual", request("a", [1], "traceparent: 5", "Origin: https://example.com")),
        ("shortcut", request("a", [1], "traceparent: 6")),
    ]
    with connected(bare) as exchange:
        assert [exchange(each)[0][1].decode() for _, each in asked] == [way for way, _ in asked]


def test_a_caller_that_reads_no_answers_is_given_few(bare):
    with connected(bare) as exchange:
        exchange(request("a", [1]))
        (served,) = bare.connections
        for _ in range(40):
            received = served._received + len(bare.taken)
            exchange(request("a", ["large"]), count=0)
            wait_for(lambda: served.flow.write_paused or served._received + len(bare.taken) > received)  # noqa: B023
        assert served.transport.get_write_buffer_size() < 2 << 20
    wait_for(lambda: not bare.connections)


@pytest.mark.slow
def test_an_answer_that_cannot_be_written_fails_no_other_call(tmp_path, monkeypatch):
    def json_of(answers, part):
        if (answer := written(answers, part)).count(b"26.0"):
            raise RuntimeError("a bug")
        return answer

    written, server = SharedAnswers.json, Server(ServerOptions(home=tmp_path, workers=0))
    monkeypatch.setattr(SharedAnswers, "json", json_of)
    server.listen_for_http([port := socket.create_server(("127.0.0.1", 0))])
    server.url, address = f"http://127.0.0.1:{port.getsockname()[1]}", server.grpc.listen("127.0.0.1:0")
    server.start()
    with ExitStack() as stack:
        stack.callback(server.stop)
        client = stack.enter_context(Client(f"127.0.0.1:{address}"))
        client.create_network("twice", "1,1", weights=[([[2]], [0])]), client.predict("twice", [[1]])
        failing, other = (stack.enter_context(connected(server)) for _ in range(2))
        assert [each(request("twice", [[1]]))[0][0] for each in (failing, other)] == [200, 200]
        failing(request("twice", [[13]]), count=0)
        assert other(request("twice", [[2]]))[0][0] == 200
        assert failing()[0][0] == 500


@pytest.mark.slow
def test_a_connection_that_uses_only_shortcuts_is_not_idle_until_it_stops(bare):
    with connected(bare) as exchange:
        for _ in range(45):
            answer = exchange(request("a", [1]))[0][1]
            time.sleep(0.1)
        assert answer == b"shortcut"
        with pytest.raises(ValueError, match="not enough values"):  # it was closed, with no response
            exchange(request("a", [1])[:-3])
