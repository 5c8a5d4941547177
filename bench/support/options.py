"""Argument types that the suites share."""

import argparse
from collections.abc import Callable, Collection

from bench.models.networks import NETWORKS
from bench.support.machine import usable_cores


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive whole number")
    return int(text)


def name_list(noun: str, choices: Collection[str]) -> Callable[[str], list[str]]:
    """Reads some of `choices`, between commas."""

    def read(text: str) -> list[str]:
        names = list(dict.fromkeys(text.split(",")))
        for name in names:
            if name not in choices:
                message = f"no {noun} '{name}'; choose from {', '.join(choices)}"
                raise argparse.ArgumentTypeError(message)
        return names

    return read


network_list = name_list("network", NETWORKS)


def thread_list(text: str) -> list[int]:
    return sorted({usable_cores() if word == "all" else positive(word) for word in text.split(",")})
