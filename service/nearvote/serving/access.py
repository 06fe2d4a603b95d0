"""Who may call: TLS, client certificates and bearer tokens."""

import hashlib
import hmac
import ssl
from pathlib import Path

import grpc

from nearvote.serving.grpc.transport import Call
from nearvote.serving.settings import ServeOptions
from nearvote_client.errors import InvalidInputError, UnauthenticatedError


class Access:
    def __init__(self, options: ServeOptions) -> None:
        self.credentials = _credentials(options)
        self._tokens = _read_tokens(options.token_file) if options.token_file else {}

    def identify(self, call: Call) -> str:
        """The name of the caller's token or certificate, if any is required."""
        name = ""
        if self.credentials:
            certificate = call.certificate
            if certificate.get("transport_security_type") != [b"ssl"]:
                raise UnauthenticatedError("this port answers health checks only")
            names = certificate.get("x509_common_name") or certificate.get("x509_subject_alternative_name") or [b""]
            name = names[0].decode(errors="replace")
        if self._tokens:
            scheme, _, token = call.header("authorization").partition(" ")
            # Digests have one length, and all are compared, so the time taken tells nothing of any token.
            given = _digest(token.strip())
            matches = [owner for digest, owner in self._tokens.items() if hmac.compare_digest(digest, given)]
            if scheme.lower() != "bearer" or not matches:
                raise UnauthenticatedError("a valid bearer token is required")
            name = matches[0]
        return name


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()


def _read_tokens(path: Path) -> dict[bytes, str]:
    tokens = {}
    for number, line in enumerate(path.read_text(encoding="utf-8-sig", errors="replace").splitlines(), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            token, *name = line.split()
            if not (token.isascii() and token.isprintable()):
                raise InvalidInputError(f"{path}, line {number}: a token must be printable ASCII")
            tokens[_digest(token)] = " ".join(name) or f"token on line {number}"
    if not tokens:
        raise InvalidInputError(f"{path} holds no token")
    return tokens


def _credentials(options: ServeOptions) -> grpc.ServerCredentials | None:
    if not (options.tls_cert and options.tls_key):
        return None
    try:  # gRPC would only say that it cannot bind
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(options.tls_cert, options.tls_key, password="")
        if options.tls_client_ca:
            context.load_verify_locations(options.tls_client_ca)
    except ssl.SSLError as error:
        raise InvalidInputError(
            f"the TLS files are not PEM, or the key is encrypted or not the certificate's: {error}"
        ) from None
    authority = options.tls_client_ca.read_bytes() if options.tls_client_ca else None
    pair = (options.tls_key.read_bytes(), options.tls_cert.read_bytes())
    return grpc.ssl_server_credentials([pair], authority, require_client_auth=authority is not None)
