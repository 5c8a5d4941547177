"""The one kind of failure that a benchmark reports as an `error:` line."""


class BenchError(Exception):
    """The benchmark cannot go on; the message says why."""
