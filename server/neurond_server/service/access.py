"""Who may call: tokens, and the certificates that keep them secret on the way."""

import datetime
import hmac
import ipaddress
import os
import re
import secrets
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import grpc
from filelock import FileLock

from neurond_server.common.errors import Reason, ServiceError
from nn_core.errors import InputError, quoted

_HOST_NAME = re.compile(r"[\w*.-]+", re.ASCII)


class Tokens(NamedTuple):
    admin: str
    predict: str

    def check(self, context: grpc.ServicerContext, *, admin_only: bool) -> bool:
        """Raise unless the caller may go on. Returns whether it is the admin."""
        header = next((value for key, value in context.invocation_metadata() if key == "authorization"), "")
        scheme, _, token = str(header).partition(" ")
        given = token.strip().encode() if scheme.lower() == "bearer" else b""
        if given and hmac.compare_digest(given, self.admin.encode()):
            return True
        if not (given and hmac.compare_digest(given, self.predict.encode())):
            problem = "the token is wrong" if header else "this server needs a token"
            remedy = (
                "set NEUROND_TOKEN, or the authorization header, to what `neurond token` prints where the "
                "server runs. There, its owner need only set NEUROND_HOME to the server's --home"
            )
            raise ServiceError(Reason.NO_TOKEN, f"{problem}; {remedy}")
        if admin_only:
            raise ServiceError(Reason.NOT_ALLOWED, "this token only predicts; use the admin token")
        return False


def kept_token(home: Path, role: str) -> str:
    """The store's own token for a role, made when it is first asked for."""
    path = home / f"{role}.token"
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(home / "secrets.lock"):
            if not (path.exists() and path.read_bytes().strip()):
                _write_private(path, secrets.token_hex(24).encode())
        return path.read_text().strip()
    except OSError as error:
        raise InputError(f"cannot keep a token in {path}: {error.strerror}", "home") from None


def self_signed(home: Path, hosts: Sequence[str]) -> tuple[Path, Path]:
    """A certificate for `hosts` and its key. They are kept, so that clients go on trusting them."""
    from cryptography import x509  # slow to import, and seldom needed
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    def alternative(host: str) -> x509.GeneralName:
        try:
            return x509.IPAddress(ipaddress.ip_address(host))
        except ValueError:
            if not _HOST_NAME.fullmatch(host):
                problem = f"give one host name or IP address, without a port, not {quoted(host)}"
                raise InputError(problem, "self_signed") from None
            return x509.DNSName(host)

    certificate_path, key_path = home / "certificate.pem", home / "certificate.key"
    wanted = [alternative(host) for host in dict.fromkeys([*hosts, "localhost", "127.0.0.1", "::1"])]
    now, pem = datetime.datetime.now(datetime.UTC), serialization.Encoding.PEM
    with FileLock(home / "secrets.lock"):
        if certificate_path.exists():
            old = x509.load_pem_x509_certificate(certificate_path.read_bytes())
            covered = old.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
            if set(wanted) <= set(covered) and old.not_valid_after_utc > now:
                return certificate_path, key_path
        key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=neurond")
        valid = now - datetime.timedelta(days=1), now + datetime.timedelta(days=3650)
        builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), *valid)
        certificate = builder.add_extension(x509.SubjectAlternativeName(wanted), False).sign(
            key, hashes.SHA256()
        )
        certificate_path.unlink(missing_ok=True)  # never leave the old one beside the new key
        _write_private(
            key_path, key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
        _write_private(certificate_path, certificate.public_bytes(pem))
    return certificate_path, key_path


def _write_private(path: Path, data: bytes) -> None:
    """Whole or not at all, and for the owner's eyes only, as temporary files are."""
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    Path(file.name).replace(path)
