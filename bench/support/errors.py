"""The failures that a benchmark reports as an `error:` line."""


class BenchError(Exception):
    """The benchmark cannot go on; the message says why."""


class UnavailableError(BenchError):
    """A network's file is not on this machine."""
