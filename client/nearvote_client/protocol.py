"""What the client and the server must agree on, whichever transport carries a call."""

import ipaddress
from pathlib import Path

from nearvote_client import errors

MAX_RESPONSE_BYTES = 64 * 2**20
FEW_EXPLAINED_ROWS = 16
"""Any server explains this many rows in one message."""

STATUSES: dict[type[errors.NearvoteError], str] = {
    errors.InvalidInputError: "INVALID_ARGUMENT",
    errors.NotFoundError: "NOT_FOUND",
    errors.VersionMismatchError: "FAILED_PRECONDITION",
    errors.UnauthenticatedError: "UNAUTHENTICATED",
    errors.PermissionDeniedError: "PERMISSION_DENIED",
    errors.ResourceExhaustedError: "RESOURCE_EXHAUSTED",
    errors.UnavailableError: "UNAVAILABLE",
    errors.DeadlineExceededError: "DEADLINE_EXCEEDED",
}
"""The canonical status of each error. The server reads this table one way and the client the other."""


def status_of(error: Exception) -> str:
    return next((status for kind, status in STATUSES.items() if isinstance(error, kind)), "INTERNAL")


def error_of(status: str, message: str) -> errors.NearvoteError:
    kind = next((kind for kind, name in STATUSES.items() if name == status), errors.NearvoteError)
    return kind(message or status)


def names_version(asked: str, version: str) -> bool:
    """Whether `asked` means this version: in full, as in `v3-9f2c1a`, or by its number, as in `v3`.

    To ask for none is to accept any.
    """
    return asked in ("", version, version.partition("-")[0])


def read_tokens(path: Path) -> dict[str, str]:
    """Each bearer token of a file, with its owner's name. A line is `TOKEN [NAME]`, a `#` comment, or blank."""
    tokens = {}
    for number, line in enumerate(path.read_text(encoding="utf-8-sig", errors="replace").splitlines(), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            token, *name = line.split()
            if not (token.isascii() and token.isprintable()):
                raise errors.InvalidInputError(f"{path}, line {number}: a token must be printable ASCII")
            tokens[token] = " ".join(name) or f"token on line {number}"
    if not tokens:
        raise errors.InvalidInputError(f"{path} holds no token")
    return tokens


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"
