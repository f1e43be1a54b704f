"""Tokens and TLS."""

import json
import queue
import stat
import subprocess
import sys
from contextlib import nullcontext, suppress
from datetime import datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2

from neurond import AccessError, Client, InvalidInputError, UnavailableError
from neurond.v1 import service_pb2
from neurond_server.app.tls import _checked_context, self_signed
from support.operations import X, constant, neurond, plain_channel, status_of
from support.servers import Daemon

SERVICES = (
    *service_pb2.DESCRIPTOR.services_by_name.values(),
    *reflection_pb2.DESCRIPTOR.services_by_name.values(),
)
METHODS = {each.name: f"/{service.full_name}/{each.name}" for service in SERVICES for each in service.methods}


@pytest.fixture(scope="module")
def exposed(tmp_path_factory):
    """Listens on every address, with no token configured. Tests reach it on loopback."""
    with Daemon(tmp_path_factory.mktemp("exposed") / "store", listen="0.0.0.0:0") as daemon:
        daemon.address = daemon.address.replace("0.0.0.0", "127.0.0.1")
        daemon.admin = neurond("token", NEUROND_HOME=daemon.home).stdout.strip()
        daemon.predict = neurond("token", "--predict", NEUROND_HOME=daemon.home).stdout.strip()
        yield daemon


def statuses(daemon, header):
    metadata = [("authorization", header)] if header else []
    with plain_channel(daemon.address) as channel:
        return {
            name: status_of(lambda path=path: list(channel.unary_stream(path)(b"", metadata=metadata)))
            for name, path in METHODS.items()
        }


def test_generated_secrets_are_the_owners_alone(exposed):
    for name, mode in {".": 0o700, "admin.token": 0o600, "predict.token": 0o600}.items():
        assert stat.S_IMODE((exposed.home / name).stat().st_mode) == mode


def test_every_rpc_needs_a_token(exposed):
    for header in ("", "Bearer", "Bearer wrong", f"Bearer {exposed.admin[:-1]}", f"Basic {exposed.admin}"):
        assert set(statuses(exposed, header).values()) == {"UNAUTHENTICATED"}


def test_one_token_opens_all_and_the_other_only_predicts(exposed):
    assert not {"UNAUTHENTICATED", "PERMISSION_DENIED"} & {
        *statuses(exposed, f"Bearer {exposed.admin}").values()
    }
    found = statuses(exposed, f"bearer {exposed.predict}")
    opened = {name for name, status in found.items() if status != "PERMISSION_DENIED"}
    assert opened == {"Predict", "Classify", "PredictStream", "ServerReflectionInfo"}


def test_health_needs_no_token(exposed):
    with plain_channel(exposed.address) as channel:
        reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert reply.status == reply.SERVING


def test_a_stranger_is_refused_before_its_request_is_read(exposed):
    withheld = queue.SimpleQueue()
    with plain_channel(exposed.address) as channel:
        predict = channel.stream_unary(METHODS["Predict"])
        assert status_of(lambda: predict(iter(withheld.get, None), timeout=60)) == "UNAUTHENTICATED"
    withheld.put(None)


def test_a_token_goes_unencrypted_to_another_machine_only_when_told(exposed, monkeypatch):
    monkeypatch.setattr("neurond._transport.connection.is_loopback", lambda _: False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with pytest.raises(AccessError, match="unencrypted"):
        Client(exposed.address, token=exposed.admin)
    monkeypatch.setenv("NEUROND_INSECURE", "1")
    with Client(exposed.address, token=exposed.admin) as client:
        client.list_networks()


def test_logs_are_json_and_hold_neither_tokens_nor_rows(exposed):
    secret = "Zanzibar-4711"
    rows = [{"x": number, "who": f"{secret}-{number % 2}"} for number in range(40)]
    with Client(exposed.address, token=exposed.admin) as client:
        client.train("net", rows, target="who", members=1, hidden=[4], epochs=1)
        with pytest.raises(InvalidInputError, match=secret):
            client.predict("net", [{"x": secret}])
        with pytest.raises(InvalidInputError):
            client.train("other", rows, target="who", task="regression")
    with Client(exposed.address, token=secret) as client, suppress(AccessError):
        client.list_networks()
    assert all({"time", "level", "event"} <= json.loads(line).keys() for line in exposed.log.splitlines())
    assert "INVALID_ARGUMENT" in exposed.log
    assert not any(text in exposed.log for text in (secret, exposed.admin, exposed.predict))


def test_a_crash_is_logged_without_its_text():
    script = "from neurond_server.common import logs; logs.configure('info'); float('Zanzibar'.upper())"
    entry = json.loads(subprocess.run([sys.executable, "-c", script], capture_output=True).stderr)
    assert entry["error"] == "ValueError" and "ZANZIBAR" not in str(entry)


def identity(folder):
    folder.mkdir()
    return dict(zip(("cert", "key"), self_signed(folder, ["localhost"]), strict=True))


def test_mutual_tls_with_configured_tokens(tmp_path):
    server, friend, stranger = (identity(tmp_path / name) for name in ("server", "friend", "stranger"))
    options = "--tls-cert", server["cert"], "--tls-key", server["key"], "--tls-client-ca", friend["cert"]
    tokens = {"NEUROND_ADMIN_TOKEN": "a" * 16, "NEUROND_PREDICT_TOKEN": "p" * 16}
    with Daemon(tmp_path / "store", *options, "--health", "127.0.0.1:0", env=tokens) as daemon:
        trusting = {"ca": server["cert"]}
        with Client(daemon.address, token="a" * 16, **trusting, **friend) as client:
            constant(client, "net", 7)
        with Client(daemon.address, token="p" * 16, **trusting, **friend) as client:
            assert client.predict("net", X[:1]) == 7
        with Client(daemon.address, **trusting, **friend) as client, pytest.raises(AccessError):
            client.list_networks()
        for files in ({}, trusting, trusting | stranger, {"ca": stranger["cert"]} | friend):
            with Client(daemon.address, token="a" * 16, **files) as client, pytest.raises(UnavailableError):
                client.list_networks()

        probes = daemon.events("serving")[0]["health"]
        assert neurond("health", NEUROND_HEALTH=probes).stdout == "serving\n"
        with plain_channel(probes) as channel:
            assert status_of(lambda: channel.unary_unary(METHODS["ListNetworks"])(b"")) == "UNIMPLEMENTED"
    assert neurond("health", NEUROND_HEALTH=probes).returncode == 1


def test_a_list_of_addresses_over_tls(tmp_path):
    with Daemon(tmp_path / "store", "--self-signed", "localhost", listen="0.0.0.0:0") as daemon:
        port, ca = daemon.address.rpartition(":")[2], daemon.home / "certificate.pem"
        token = (daemon.home / "admin.token").read_text()
        for options in ({"token": token}, {"home": daemon.home}):
            with Client(f"ipv4:127.0.0.1:{port},127.0.0.2:{port}", ca=ca, **options) as client:
                assert client.list_networks() == []


@pytest.mark.parametrize(
    ("key", "usable"),
    [
        (ed25519.Ed25519PrivateKey.generate(), False),
        (ec.generate_private_key(ec.SECP521R1()), False),
        (ec.generate_private_key(ec.SECP384R1()), True),
        (rsa.generate_private_key(65537, 2048), True),
    ],
    ids=["Ed25519", "P-521", "P-384", "RSA"],
)
def test_a_key_that_grpc_cannot_use_is_refused_on_both_sides(tmp_path, key, usable):
    name, pem, now = x509.Name.from_rfc4514_string("CN=a"), serialization.Encoding.PEM, datetime.now()
    digest = None if isinstance(key, ed25519.Ed25519PrivateKey) else hashes.SHA256()
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now).sign(key, digest)
    files = {"cert": tmp_path / "cert", "key": tmp_path / "key"}
    files["cert"].write_bytes(certificate.public_bytes(pem))
    files["key"].write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    for check in (
        lambda: _checked_context(*files.values(), None),
        lambda: Client("127.0.0.1:1", **files).close(),
    ):
        with nullcontext() if usable else pytest.raises(ValueError, match="RSA, P-256 or P-384"):
            check()


def test_a_self_signed_certificate_is_kept_until_it_lacks_a_name(tmp_path):
    first, again, wider = (
        self_signed(tmp_path, hosts)[0].read_text() for hosts in (["a"], ["a"], ["a", "b"])
    )
    assert first == again != wider
    assert stat.S_IMODE((tmp_path / "certificate.key").stat().st_mode) == 0o600
