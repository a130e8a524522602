"""Self-signed certificates, for HTTPS on a local network. It needs `cryptography`."""

import ipaddress
import socket
from collections.abc import Iterable
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_DAYS = 825  # the longest that Apple's devices accept


class SelfSigned(NamedTuple):
    certificate: bytes  # PEM, as the key is
    key: bytes
    fingerprint: str


def self_signed(title: str, addresses: Iterable[str]) -> SelfSigned:
    """For this machine's own names, and for these further names or addresses."""
    key, host = ec.generate_private_key(ec.SECP256R1()), socket.gethostname()
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, title)])
    names = [host, f"{host}.local", "localhost", "127.0.0.1", *addresses]
    usage = x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.SERVER_AUTH])
    start = datetime.now(timezone.utc) - timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(
            subject, subject, key.public_key(), x509.random_serial_number(),
            start, start + timedelta(days=_DAYS),
        )
        .add_extension(x509.SubjectAlternativeName([*map(_certified_name, names)]), critical=False)
        .add_extension(usage, critical=False)
        .sign(key, hashes.SHA256())
    )  # fmt: skip
    pem = serialization.Encoding.PEM
    return SelfSigned(
        certificate.public_bytes(pem),
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
        certificate.fingerprint(hashes.SHA256()).hex(":").upper(),
    )


def _certified_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name.encode("idna").decode())
