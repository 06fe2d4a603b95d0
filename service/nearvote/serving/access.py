"""Who may call: TLS, client certificates and bearer tokens. The files are read again whenever they change."""

import hashlib
import hmac
import logging
import ssl
from typing import NamedTuple

from nearvote.serving.exchange import Call
from nearvote.serving.settings import ServeOptions
from nearvote.serving.telemetry.logs import log
from nearvote_client.errors import InvalidInputError, UnauthenticatedError
from nearvote_client.protocol import read_tokens


class TlsFiles(NamedTuple):
    certificate: bytes
    key: bytes
    client_authority: bytes | None


class Tls(NamedTuple):
    files: TlsFiles
    context: ssl.SSLContext


class Access:
    """`identify` and `tls` are safe on any thread, while one other thread calls `refresh`."""

    def __init__(self, options: ServeOptions) -> None:
        self._options, self._complaints = options, dict[str, str]()
        self._tokens: dict[bytes, str] = {}
        self.tls: Tls | None = None
        self._read_tokens()
        self._read_tls()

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

    def refresh(self) -> None:
        """A file that cannot be used, as when it is half written, leaves in force what was read before."""
        for what, read in (("tokens", self._read_tokens), ("certificate", self._read_tls)):
            try:
                if read():
                    log(f"{what} reloaded")
                self._complaints.pop(what, None)
            except (InvalidInputError, OSError) as error:
                if self._complaints.get(what) != str(error):
                    log(f"{what} not reloaded", logging.ERROR, reason=str(error))
                self._complaints[what] = str(error)

    def _read_tokens(self) -> bool:
        """Returns whether they changed."""
        path, before = self._options.token_file, self._tokens
        self._tokens = {_digest(token): name for token, name in read_tokens(path).items()} if path else {}
        return self._tokens != before

    def _read_tls(self) -> bool:
        files = _tls_files(self._options)
        if files is None or (self.tls and self.tls.files == files):
            return False
        context = _tls_context(self._options)
        if self.tls and _tls_files(self._options) != files:  # What was checked must be what is used.
            return False
        self.tls = Tls(files, context)
        return True


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()


def _tls_files(options: ServeOptions) -> TlsFiles | None:
    if not (options.tls_cert and options.tls_key):
        return None
    authority = options.tls_client_ca.read_bytes() if options.tls_client_ca else None
    return TlsFiles(options.tls_cert.read_bytes(), options.tls_key.read_bytes(), authority)


def _tls_context(options: ServeOptions) -> ssl.SSLContext:
    """Loading the files here names what is wrong with them, where gRPC would only fail to bind."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(options.tls_cert or "", options.tls_key, password="")
        if options.tls_client_ca:
            context.load_verify_locations(options.tls_client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
    except ssl.SSLError as error:
        raise InvalidInputError(
            f"the TLS files are not PEM, or the key is encrypted or not the certificate's: {error}"
        ) from None
    return context
