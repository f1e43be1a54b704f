"""Which certificates gRPC can use. Given another kind, it says only that the handshake failed."""

import base64
import re

_FIRST_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----(.*?)-----END", re.DOTALL)
# The DER of the object identifiers of RSA, P-256 and P-384. A certificate has one only for its own key.
_USABLE_KEYS = [
    bytes.fromhex(each) for each in ("06092a864886f70d010101", "06082a8648ce3d030107", "06052b81040022")
]

UNUSABLE = "must be a PEM certificate with an RSA, P-256 or P-384 key; gRPC cannot use Ed25519 or P-521"


def is_usable(chain: bytes) -> bool:
    found = _FIRST_CERTIFICATE.search(chain)
    try:
        certificate = base64.b64decode(found[1]) if found else b""
    except ValueError:
        return False
    return any(key in certificate for key in _USABLE_KEYS)
