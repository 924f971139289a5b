"""A certificate for loopback, made by this process and gone with it."""

import datetime
import functools
import ipaddress
import ssl
import tempfile

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

HOST = "127.0.0.1"

# By these, a pod that runs as a process reaches the API.
_SERVICE_ADDRESS = ipaddress.ip_address("10.96.0.1")
_SERVICE_NAMES = ("kubernetes.default.svc", "kubernetes.default.svc.cluster.local")
_DAY = datetime.timedelta(days=1)


def identity() -> tuple[ssl.SSLContext, str]:
    """Returns a server's context, and the PEM certificate that its clients must trust.

    The clusters of a process share it, as it is slow to make. Their tokens keep them apart.
    """
    return _identity_on(datetime.datetime.now(datetime.UTC).date())


@functools.lru_cache(maxsize=1)  # By day, since a test may have set the clock to another year.
def _identity_on(day: datetime.date) -> tuple[ssl.SSLContext, str]:
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "dist-test fake cluster")])
    now = datetime.datetime.combine(day, datetime.time(), datetime.UTC)
    hosts = [x509.IPAddress(ipaddress.ip_address(HOST)), x509.DNSName("localhost")]
    hosts += [x509.IPAddress(_SERVICE_ADDRESS), *map(x509.DNSName, _SERVICE_NAMES)]
    serial = x509.random_serial_number()
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), serial, now - _DAY, now + 365 * _DAY)
        .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        .sign(key, hashes.SHA256())
        .public_bytes(serialization.Encoding.PEM)
    )
    private_key = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.num_tickets = 0  # No Kubernetes client resumes a session.
    with tempfile.NamedTemporaryFile(suffix=".pem") as file:  # `ssl` reads keys from files only.
        file.write(private_key + certificate)
        file.flush()
        context.load_cert_chain(file.name)
    return context, certificate.decode()
