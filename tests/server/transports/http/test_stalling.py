"""Callers that stall lose their connections, slow ones keep theirs, and none can take all the room."""

import asyncio
import gc
import gzip
import socket
import ssl
import struct
import threading
import time
import weakref
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace

import pytest
from uvicorn.protocols.http import httptools_impl

from neurond_server.app.tls import self_signed
from neurond_server.common.limits import LIMITS, MIB
from neurond_server.web import connection, listener
from neurond_server.web.listener import Listener
from neurond_server.web.site import Site
from support.servers import wait_for
from support.web import connected, head, rest_of

LARGE = 16 * MIB  # more than the kernel's buffers hold


@pytest.fixture
def server(monkeypatch):
    async def echo(exchange):
        exchange.token_name = exchange.header(b"authorization")
        server.echoed = weakref.ref(exchange.connection)
        await exchange.respond(await exchange.body())

    async def hold(exchange):
        exchange.token_name = exchange.header(b"authorization")
        await exchange.body()
        await exchange.begin("text/plain")
        await exchange.write(b"held")
        while exchange.connection.is_open:
            await asyncio.sleep(0.01)
        server.gave_up = True

    async def endless(exchange):
        await exchange.begin("text/plain")
        try:
            while True:
                await exchange.write(b"a" * 100_000)
        finally:
            server.gave_up = True

    bound = socket.create_server(("127.0.0.1", 0))
    server = SimpleNamespace(url=f"http://127.0.0.1:{bound.getsockname()[1]}", gave_up=False)
    serving = Listener(Site({"hold": hold, "endless": endless}, echo, True), [bound], None)
    serving.start()
    yield server
    serving.drain(0)()


@pytest.fixture
def quick_clock(monkeypatch):
    monkeypatch.setattr(listener, "_TICK_SECONDS", 0.01)
    monkeypatch.setattr(connection, "HEAD_SECONDS", 30)


def status_of(caller):
    return int(caller.recv(1000).split()[1])


@pytest.mark.slow
def test_those_that_stall_are_dropped_and_one_that_trickles_is_answered(quick_clock, server):
    post = head("POST", "/echo", "Content-Length: 20", "Connection: close")
    with (
        connected(server) as silent,
        connected(server, b"GET /echo HTTP/1.1\r\nHo") as half_a_head,
        connected(server, post, b"part") as half_a_body,
        connected(server, head("GET", "/endless")),
        connected(server, post) as trickling,
    ):
        for _ in range(20):
            trickling.sendall(b"a")
            time.sleep(0.05)
        assert rest_of(trickling).endswith(b"a" * 20)
        assert [rest_of(each) for each in (silent, half_a_head, half_a_body)] == [b""] * 3
        wait_for(lambda: server.gave_up)


def test_a_caller_that_leaves_after_a_large_body_is_noticed(server, monkeypatch):
    monkeypatch.setattr(httptools_impl, "HIGH_WATER_LIMIT", 1)  # so that one packet is large
    with connected(server, head("POST", "/hold", "Content-Length: 4", "Expect: 100-continue")) as caller:
        assert status_of(caller) == 100
        caller.sendall(b"body")
        assert status_of(caller) == 200
    wait_for(lambda: server.gave_up, 20)


def test_a_connection_that_is_reset_is_freed_at_once(server):
    with connected(server, head("GET", "/")) as caller:
        assert status_of(caller) == 200
        caller.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    wait_for(lambda: gc.collect() >= 0 and not server.echoed(), 20)  # an idle one's timer runs for 75


@pytest.mark.parametrize("encoding", ["identity", "gzip"])
def test_large_bodies_share_a_bounded_memory(server, monkeypatch, encoding):
    def send(token, size=MIB):
        body = gzip.compress(bytes(size)) if encoding == "gzip" else bytes(size)
        headers = f"Authorization: {token}", f"Content-Encoding: {encoding}", f"Content-Length: {len(body)}"
        return status_of(stack.enter_context(connected(server, head("POST", "/hold", *headers), body)))

    monkeypatch.setattr(LIMITS, "message_mib", 1)
    with ExitStack() as stack:
        assert [send("first") for _ in range(5)] == [200] * 4 + [429]
        assert [send("second") for _ in range(3)] == [200, 200, 429]
        assert send("first", 1000) == send("third") == 200
        stack.close()
        wait_for(lambda: send("first") == 200)


def test_with_too_many_connections_the_idle_make_room_and_the_busy_stay(server, monkeypatch):
    def connect(*sent):
        return stack.enter_context(connected(server, *sent))

    monkeypatch.setattr(connection.CONNECTIONS, "http", 3)
    with ExitStack() as stack:
        kept_alive = connect(head("GET", "/"))
        assert status_of(kept_alive) == 200
        silent, busy = connect(), []
        for loser in (None, silent, kept_alive):
            busy.append(connect(head("GET", "/hold")))
            assert status_of(busy[-1]) == 200
            assert not (loser and rest_of(loser))
        assert rest_of(connect()) == b""


@pytest.fixture
def tls_server(tmp_path, caplog):
    async def scheme(exchange):
        await exchange.respond(exchange.scope["scheme"].encode())

    async def large(exchange):
        await exchange.respond(bytes(LARGE))

    certificate, key = self_signed(tmp_path, [])
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
    bound = socket.create_server(("127.0.0.1", 0))
    (serving := Listener(Site({"large": large}, scheme, True), [bound], tls)).start()
    url = f"https://127.0.0.1:{bound.getsockname()[1]}"
    yield SimpleNamespace(url=url, certificate=certificate, drain=serving.drain)
    serving.drain(0)()
    assert not caplog.get_records("call")


@contextmanager
def encrypted(server, sent):
    context = ssl.create_default_context(cafile=server.certificate)
    with connected(server) as bare, context.wrap_socket(bare, server_hostname="localhost") as caller:
        caller.sendall(sent)
        yield caller


def test_a_slow_reader_of_an_encrypted_answer_is_not_taken_for_idle(tls_server, monkeypatch):
    monkeypatch.setattr(connection.CONNECTIONS, "http", 1)
    with encrypted(tls_server, head("GET", "/large")) as slow, slow.makefile("rb") as answer:
        assert answer.readline().startswith(b"HTTP/1.1 200")
        with suppress(OSError), encrypted(tls_server, head("GET", "/", "Connection: close")) as extra:
            assert rest_of(extra) == b""
        while answer.readline().strip():
            pass
        assert len(answer.read(LARGE)) == LARGE


def test_an_idle_encrypted_connection_does_not_hold_up_a_stop(quick_clock, tls_server, monkeypatch):
    monkeypatch.setattr(connection, "HEAD_SECONDS", 100_000)
    with encrypted(tls_server, head("GET", "/")) as idle:
        assert status_of(idle) == 200
        (stopping := threading.Thread(target=tls_server.drain(600))).start()
        stopping.join(20)  # uvloop would wait for 30
        assert not stopping.is_alive()


def test_unfinished_handshakes_make_room_for_new_callers(tls_server, monkeypatch):
    monkeypatch.setattr(connection.CONNECTIONS, "http", 3)
    monkeypatch.setattr(connection, "HEAD_SECONDS", 600)
    context = ssl.create_default_context(cafile=tls_server.certificate)
    with ExitStack() as stack:
        *silent, last = (stack.enter_context(connected(tls_server)) for _ in range(6))
        caller = stack.enter_context(context.wrap_socket(last, server_hostname="localhost"))
        caller.sendall(head("GET", "/", "Connection: close"))
        assert rest_of(caller).endswith(b"https")
        for each in silent[:3]:
            each.settimeout(30)  # uvloop would wait for 60
            assert rest_of(each) == b""


def test_an_unfinished_handshake_is_dropped_in_time(tls_server, monkeypatch):
    monkeypatch.setattr(connection, "HEAD_SECONDS", 0.05)
    for sent in (b"", b"\x16\x03\x01", head("GET", "/")):
        with connected(tls_server, sent) as caller:
            caller.settimeout(30)
            assert b"HTTP" not in rest_of(caller)
