"""Keeps a web page in the operator's browser from calling a server that only the operator can reach."""

import ipaddress
from functools import lru_cache

from nearvote.serving.http.exchange import HttpExchange
from nearvote.serving.settings import ServeOptions
from nearvote_client.errors import InvalidInputError, PermissionDeniedError, quoted


class UnsupportedBodyError(InvalidInputError):
    """The body's type or encoding is not one that is read."""


class BrowserGuard:
    def __init__(self, options: ServeOptions) -> None:
        # A page has no token, and under TLS its own name would not match the certificate.
        self._checks_host = not (options.token_file or options.tls_cert)
        self._names = {"localhost", options.host.lower(), *options.allowed_hosts.lower().replace(",", " ").split()}

    def check(self, exchange: HttpExchange) -> None:
        """A page that makes its own name resolve to this server shows in Host. Any other shows in Origin."""
        host, origin = exchange.header("Host"), exchange.header("Origin")
        name = host.lower().rpartition(":")[0] if host.rfind(":") > host.rfind("]") else host.lower()
        if self._checks_host and host and name not in self._names and not _is_address(name):
            raise PermissionDeniedError(f"this server does not answer to the name {quoted(name)}; see --allowed-hosts")
        if origin and origin.partition("://")[2] != host:
            raise PermissionDeniedError("this server takes no calls from a web page of another origin")


def check_body_type(exchange: HttpExchange, content_types: tuple[str, ...]) -> None:
    """A page can send a form or plain text anywhere without asking first."""
    if (given := exchange.header("Content-Type").partition(";")[0].strip().lower()) not in content_types:
        raise UnsupportedBodyError(f"expected Content-Type: application/json, got {quoted(given)}")
    if exchange.header("Content-Encoding").lower() not in ("", "identity"):
        raise UnsupportedBodyError("a compressed body is not accepted")


@lru_cache(maxsize=16)
def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name.strip("[]"))
    except ValueError:
        return False
    return True
