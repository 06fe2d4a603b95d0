"""Who may call: TLS, client certificates and bearer tokens."""

import hashlib
import hmac
import ssl

from nearvote.serving.exchange import Call
from nearvote.serving.settings import ServeOptions
from nearvote_client.errors import InvalidInputError, UnauthenticatedError
from nearvote_client.protocol import read_tokens


class Access:
    def __init__(self, options: ServeOptions) -> None:
        self.tls = _tls_context(options)
        tokens = read_tokens(options.token_file) if options.token_file else {}
        self._tokens = {_digest(token): name for token, name in tokens.items()}

    def identify(self, call: Call) -> str:
        """The name of the caller's token or certificate, if any is required."""
        name = call.certificate_name if self.tls else ""
        if name is None:
            raise UnauthenticatedError("this port answers health checks only")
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


def _tls_context(options: ServeOptions) -> ssl.SSLContext | None:
    """Loading the files here names what is wrong with them, where a transport would only fail to bind."""
    if not options.tls_cert:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(options.tls_cert, options.tls_key, password="")
        if options.tls_client_ca:
            context.load_verify_locations(options.tls_client_ca)
    except ssl.SSLError as error:
        raise InvalidInputError(
            f"the TLS files are not PEM, or the key is encrypted or not the certificate's: {error}"
        ) from None
    return context
