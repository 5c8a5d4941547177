"""What the package raises and warns of."""

from enum import IntEnum


class Code(IntEnum):
    """As `kt_code` in kerntune/status.h."""

    INVALID = 1
    UNSUPPORTED = 2
    WRONG_DEVICE = 3
    UNAVAILABLE = 4
    NOT_FOUND = 5
    IO = 6
    OUT_OF_MEMORY = 7
    DEVICE_FAILED = 8
    TIMED_OUT = 9
    INTERRUPTED = 10
    INTERNAL = 11


class Error(Exception):
    """Any failure. Its text names the cause and the remedy."""

    def __init__(self, message: str, code: Code) -> None:
        super().__init__(message, code)  # Pickling, as between processes, passes these back.
        self.code = code

    def __str__(self) -> str:
        return str(self.args[0])


class InvalidError(Error, ValueError):
    """A model, an option or an array is wrong."""


class NotFoundError(Error, LookupError):
    """A file, a name or a tuned schedule does not exist."""


class KerntuneWarning(UserWarning):
    """The call went on, but for example fell back to untuned schedules."""


def error(code: Code, message: str) -> Error:
    kinds = {Code.INVALID: InvalidError, Code.NOT_FOUND: NotFoundError}
    return kinds.get(code, Error)(message, code)
