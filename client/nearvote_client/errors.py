"""Every error that nearvote raises on purpose, in process or from a server."""


class NearvoteError(Exception):
    """The base class. The message is one plain sentence that names the cause."""


class InvalidInputError(NearvoteError, ValueError):
    """The rows, table or options cannot be used as given."""


class InvalidRowError(InvalidInputError):
    """One row cannot be answered. `row` counts from 0, and `feature` is empty if the row as a whole is at fault."""

    def __init__(self, row: int, feature: str, problem: str) -> None:
        super().__init__(row, feature, problem)
        self.row, self.feature, self.problem = row, feature, problem

    def __str__(self) -> str:
        return self.at(f"row {self.row}")

    def at(self, place: str) -> str:
        """The message with another name for the row, such as its line in a file."""
        return (
            f"{place}, feature {quoted(self.feature)}: {self.problem}" if self.feature else f"{place}: {self.problem}"
        )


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


class TooLargeError(ResourceExhaustedError):
    """The call is past a size limit, so trying it again cannot help."""


class UnavailableError(NearvoteError):
    """No server is ready at that address."""


class DeadlineExceededError(NearvoteError):
    """No answer came in time."""


def quoted(text: str) -> str:
    """A user's text as it may stand in a message: short, and on one line."""
    return '"' + repr(text[:60])[1:-1] + ('..."' if len(text) > 60 else '"')


def first_few(texts: list[str], most: int) -> str:
    """At most so many with commas between them, and then a count of the others."""
    listed, others = ", ".join(texts[:most]), len(texts) - most
    return f"{listed} and {others:,} more" if others > 0 else listed
