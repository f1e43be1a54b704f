"""Helpers for tests of the HTTP API."""

import json
import socket
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx


def client_of(daemon, token="", **options):
    headers = {"authorization": f"Bearer {token}"} if token else {}
    return httpx.Client(base_url=daemon.url, headers=headers, trust_env=False, timeout=120, **options)


def ok(response):
    assert response.is_success, response.text
    return response.json()


def refusal(response):
    """The status, the reason and the field."""
    error = response.json()
    assert error.keys() == {"error", "reason", "field"}, error
    return response.status_code, error["reason"], error["field"]


def events_in(lines):
    """Each server-sent event's fields, with its data parsed."""
    fields = {}
    for line in lines:
        name, _, value = line.partition(": ")
        if name:
            fields[name] = json.loads(value) if name == "data" else value
        elif fields:
            yield fields
            fields = {}


@contextmanager
def connected(daemon, *sent):
    """A bare socket to the server's HTTP port, on which these bytes have been sent."""
    url = urlsplit(daemon.url)
    with socket.create_connection((url.hostname, url.port), timeout=120) as connection:
        connection.sendall(b"".join(sent))
        yield connection


def head(method, path, *headers):
    return "\r\n".join([f"{method} {path} HTTP/1.1", "Host: localhost", *headers, "", ""]).encode()


def rest_of(connection):
    """All that comes until the server closes the connection."""
    received = b""
    try:
        while chunk := connection.recv(1 << 16):
            received += chunk
    except ConnectionResetError:
        pass
    return received
