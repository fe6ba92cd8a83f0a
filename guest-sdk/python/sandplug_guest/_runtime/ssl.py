"""Stands in for `ssl`. The host does TLS, and always checks a server against its own roots."""

import enum
import sys
from types import ModuleType, SimpleNamespace

from .sockets import Socket

# Clients check these before they trust the module.
OPENSSL_VERSION = "OpenSSL 3.0.0 in name only: the host does TLS"
OPENSSL_VERSION_INFO, OPENSSL_VERSION_NUMBER = (3, 0, 0, 0, 0), 0x30000000
HAS_ALPN = HAS_NEVER_CHECK_COMMON_NAME = HAS_SNI = HAS_TLSv1_3 = True
OP_ALL = OP_NO_COMPRESSION = OP_NO_SSLv2 = OP_NO_SSLv3 = OP_NO_TICKET = 0
OP_NO_TLSv1 = OP_NO_TLSv1_1 = VERIFY_X509_PARTIAL_CHAIN = VERIFY_X509_STRICT = 0
PROTOCOL_TLS = PROTOCOL_SSLv23 = 2
PROTOCOL_TLS_CLIENT, PROTOCOL_TLS_SERVER = 16, 17

VerifyMode = enum.IntEnum("VerifyMode", "CERT_NONE CERT_OPTIONAL CERT_REQUIRED", start=0)
CERT_NONE, CERT_OPTIONAL, CERT_REQUIRED = VerifyMode
VerifyFlags = Options = int
Purpose = enum.Enum("Purpose", "SERVER_AUTH CLIENT_AUTH")
TLSVersion = enum.IntEnum("TLSVersion", "MINIMUM_SUPPORTED TLSv1_2 TLSv1_3 MAXIMUM_SUPPORTED")


class SSLError(OSError):
    pass


class SSLCertVerificationError(SSLError, ValueError):
    pass


class SSLEOFError(SSLError):
    pass


class SSLObject:
    pass


CertificateError = SSLCertVerificationError
SSLSyscallError = SSLWantReadError = SSLWantWriteError = SSLZeroReturnError = SSLEOFError
MemoryBIO = SSLSession = SSLSocket = SSLObject


class SSLContext:
    check_hostname, verify_mode = True, CERT_REQUIRED
    options = verify_flags = 0
    minimum_version = maximum_version = post_handshake_auth = keylog_filename = None

    def __init__(self, protocol: int = PROTOCOL_TLS_CLIENT) -> None:
        self.protocol = protocol

    def wrap_socket(self, sock: Socket, *_: object, **__: object) -> Socket:
        sock.is_secure = True
        return sock

    def load_verify_locations(
        self, cafile: object = None, capath: object = None, cadata: object = None
    ) -> None:
        if capath or cadata or not str(cafile).endswith("/certifi/cacert.pem"):
            raise SSLError("a plugin can't set trusted TLS certificates; add that root on the host")

    def load_cert_chain(self, *_: object, **__: object) -> None:
        raise SSLError("a plugin can't present a certificate; make that request in a sandbox")

    def load_default_certs(self, *_: object) -> None:
        """The host's are always loaded."""

    set_alpn_protocols = set_ciphers = set_default_verify_paths = load_default_certs


def create_default_context(_purpose: object = None, **roots: object) -> SSLContext:
    context = SSLContext()
    if any(roots.values()):
        context.load_verify_locations(**roots)
    return context


_create_default_https_context = _create_unverified_context = create_default_context


def get_default_verify_paths() -> SimpleNamespace:
    return SimpleNamespace(cafile=None, capath=None, openssl_cafile="", openssl_capath="")


def install() -> None:
    sys.modules["ssl"] = sys.modules[__name__]
    # That package asks for the system's roots, and the host's are just those.
    truststore = sys.modules["truststore"] = ModuleType("truststore")
    switches = dict.fromkeys(("inject_into_ssl", "extract_from_ssl"), lambda: None)
    vars(truststore).update(switches, SSLContext=SSLContext)
