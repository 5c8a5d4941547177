"""Argument types that the suites share."""

import argparse

from bench.models.networks import NETWORKS
from bench.support.machine import usable_cores


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive whole number")
    return int(text)


def network_list(text: str) -> list[str]:
    names = list(dict.fromkeys(text.split(",")))
    for name in names:
        if name not in NETWORKS:
            raise argparse.ArgumentTypeError(
                f"no network '{name}'; choose from {', '.join(NETWORKS)}"
            )
    return names


def thread_list(text: str) -> list[int]:
    return sorted({usable_cores() if word == "all" else positive(word) for word in text.split(",")})
