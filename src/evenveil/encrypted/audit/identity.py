"""Who each party is: a self-signed certificate, which the others are given beforehand."""

import datetime
import ssl
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ed25519

from evenveil._base import InputError, check_choice, write_atomically
from evenveil.crypto.keys import warn_if_shared

AUDITOR, COMPANY, HELPER = range(3)
ROLES = ("auditor", "company", "helper")
_LIFE = datetime.timedelta(days=3_650)


def make_identity(folder: Path, role: str) -> str:
    """Write ROLE.key, which stays here, and ROLE.crt, for the others. Return its fingerprint."""
    check_choice("The role", role, ROLES)
    folder.mkdir(parents=True, exist_ok=True)
    key_file, certificate_file = folder / f"{role}.key", folder / f"{role}.crt"
    for path in (key_file, certificate_file):
        if path.exists():
            raise InputError(f"{path} exists, and a key never replaces a file.")
    key = ed25519.Ed25519PrivateKey.generate()
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"evenveil {role}")])
    start = datetime.datetime.now(datetime.UTC) - datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), start, start + _LIFE
    )
    certificate = builder.add_extension(x509.BasicConstraints(False, None), True).sign(key, None)
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    write_atomically(key_file, secret, secret=True)
    write_atomically(certificate_file, certificate.public_bytes(pem))
    return certificate.fingerprint(hashes.SHA256()).hex()


class Identities:
    """One party's key, and all three certificates."""

    def __init__(self, folder: Path, role: int) -> None:
        self._own = folder / f"{ROLES[role]}.crt", folder / f"{ROLES[role]}.key"
        self.certificates = [_certificate(folder / f"{name}.crt") for name in ROLES]
        if len(set(self.certificates)) < len(ROLES):
            raise InputError(f"Each party needs a certificate of its own in {folder}.")
        if not self._own[1].is_file():
            raise InputError(f"There is no key {self._own[1]}. See evenveil secure-audit identity.")
        warn_if_shared(self._own[1])

    def context(self, peers: list[int], listening: bool) -> ssl.SSLContext:
        """Return TLS 1.3 settings under which both ends show a certificate."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if listening else ssl.PROTOCOL_TLS_CLIENT)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.check_hostname, context.verify_mode = False, ssl.CERT_REQUIRED
        context.load_verify_locations(cadata=b"".join(self.certificates[peer] for peer in peers))
        try:
            context.load_cert_chain(*self._own, password="")
        except ssl.SSLError:
            raise InputError(f"Wrong key: {self._own[1]} is not that of {self._own[0]}.") from None
        return context


def _certificate(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(
            f"There is no certificate {path}. That party makes it with evenveil secure-audit "
            "identity, and sends it to the other two."
        )
    try:
        certificate = x509.load_pem_x509_certificate(path.read_bytes())
    except ValueError:
        raise InputError(f"{path} is damaged, or is not a certificate.") from None
    return certificate.public_bytes(serialization.Encoding.DER)
