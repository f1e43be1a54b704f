"""The server's TLS certificate: checking the one given, or making a self-signed one."""

import datetime
import ipaddress
import re
import ssl
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import grpc
from filelock import FileLock

from neurond.protocol import certificates
from neurond.protocol.files import replacing
from neurond.protocol.server_options import ServerOptions
from nn_core.errors import InputError, quoted

_HOST_NAME = re.compile(r"[\w*.-]+", re.ASCII)


class Tls(NamedTuple):
    """The same certificates, as each transport takes them."""

    grpc: grpc.ServerCredentials
    http: ssl.SSLContext


def server_tls(options: ServerOptions) -> Tls | None:
    certificate, key, authority = options.tls_cert, options.tls_key, options.tls_client_ca
    if options.self_signed:
        if certificate or key:
            raise InputError("cannot go with --tls-cert or --tls-key; choose one", "self_signed")
        certificate, key = self_signed(options.home, options.self_signed)
    if not (certificate or key or authority):
        return None
    if not (certificate and key):
        absent = "tls_key" if certificate else "tls_cert"
        raise InputError("TLS needs both --tls-cert and --tls-key, or --self-signed", absent)
    context = _checked_context(certificate, key, authority)
    pair, roots = (key.read_bytes(), certificate.read_bytes()), authority.read_bytes() if authority else None
    return Tls(grpc.ssl_server_credentials([pair], roots, require_client_auth=bool(authority)), context)


def _checked_context(certificate: Path, key: Path, authority: Path | None) -> ssl.SSLContext:
    """Given a bad file, gRPC would say only that it cannot listen."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        problem = f"{certificate} and {key} must be a PEM certificate and its unencrypted key"
        raise InputError(f"{problem} ({error.strerror})", "tls_cert") from None
    if not certificates.is_usable(certificate.read_bytes()):
        raise InputError(f"{certificate} {certificates.UNUSABLE}", "tls_cert")
    try:
        if authority:
            context.load_verify_locations(authority)
            context.verify_mode = ssl.CERT_REQUIRED
    except OSError as error:
        raise InputError(
            f"{authority} must hold PEM certificates ({error.strerror})", "tls_client_ca"
        ) from None
    return context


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
        key_text = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        for path, text in ((key_path, key_text), (certificate_path, certificate.public_bytes(pem))):
            with replacing(path, 0o600) as file:
                file.write(text)
    return certificate_path, key_path
