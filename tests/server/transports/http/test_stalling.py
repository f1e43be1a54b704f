"""Callers that stall lose their connections, and slow ones keep theirs. The listener's clock is sped up."""

import socket
import time
from types import SimpleNamespace

import pytest

from neurond_server.web import connection, listener
from neurond_server.web.listener import Listener
from neurond_server.web.site import Site
from support.servers import wait_for
from support.web import connected, head, rest_of


@pytest.fixture
def server(monkeypatch):
    async def echo(exchange):
        await exchange.respond(await exchange.body())

    async def endless(exchange):
        await exchange.begin("text/plain")
        try:
            while True:
                await exchange.write(b"a" * 100_000)
        finally:
            server.gave_up = True

    monkeypatch.setattr(listener, "_TICK_SECONDS", 0.01)
    monkeypatch.setattr(connection, "HEAD_SECONDS", 30)
    bound = socket.create_server(("127.0.0.1", 0))
    server = SimpleNamespace(url=f"http://127.0.0.1:{bound.getsockname()[1]}", gave_up=False)
    serving = Listener(Site({"echo": echo, "endless": endless}, None, True), [bound], None)
    serving.start()
    yield server
    serving.drain(0)()


@pytest.mark.slow
def test_those_that_stall_are_dropped_and_one_that_trickles_is_answered(server):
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
