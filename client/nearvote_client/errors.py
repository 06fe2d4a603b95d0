"""Every error that nearvote raises on purpose, in process or from a server."""


class NearvoteError(Exception):
    """The base class. The message is one plain sentence that names the cause."""


class InvalidInputError(NearvoteError, ValueError):
    """The rows, table or options cannot be used as given."""


class NotFoundError(NearvoteError):
    """There is no such model or version."""


class VersionMismatchError(NearvoteError):
    """The server's version is not the one that the call was written for."""


class UnauthenticatedError(NearvoteError):
    """The token or certificate is absent or wrong."""


class PermissionDeniedError(NearvoteError):
    """The server does not disclose what was asked for."""


class ResourceExhaustedError(NearvoteError):
    """The call is past a size limit, or the server is overloaded."""


class UnavailableError(NearvoteError):
    """No server is ready at that address."""


class DeadlineExceededError(NearvoteError):
    """No answer came in time."""
