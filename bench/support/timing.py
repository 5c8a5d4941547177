"""Times engines in turns, so that a drift in the machine's speed falls on all of them alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from bench.support.errors import BenchError

# Warms an engine up, runs it so many times, and returns the median in milliseconds.
Timer = Callable[[int], float]

WARM_UP_SECONDS = 0.1
MINIMUM_RUNS = 10
IDLE_WINDOW_SECONDS = 0.05
IDLE_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class Timing:
    median_ms: float
    spread: float  # Half the interquartile range of the rounds, as a fraction of their median.
    rounds_ms: list[float]

    def over(self, other: "Timing") -> float:
        """The median of the rounds' ratios, which a drift from round to round does not move."""
        pairs = zip(self.rounds_ms, other.rounds_ms, strict=True)
        return statistics.median(own / theirs for own, theirs in pairs)

    def __str__(self) -> str:
        return f"{self.median_ms:.{2 if self.median_ms >= 1 else 3}f} ±{self.spread:.1%}"


def summarise(rounds_ms: list[float]) -> Timing:
    low, median, high = map(float, np.percentile(rounds_ms, [25, 50, 75]))
    return Timing(median, (high - low) / 2 / median, rounds_ms)


def time_calls(call: Callable[[], object], runs: int) -> float:
    """The body of a `Timer` for an engine that runs in this process."""
    warm = time.perf_counter() + WARM_UP_SECONDS
    while time.perf_counter() < warm:
        call()
    samples = []
    for _ in range(runs):
        start = time.perf_counter()
        call()
        samples.append(time.perf_counter() - start)
    return 1000 * statistics.median(samples)


def wait_until_idle() -> None:
    """Returns once no thread of this process spins, as a peer's pool does after its last run."""
    deadline = time.monotonic() + IDLE_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        before = time.process_time()
        time.sleep(IDLE_WINDOW_SECONDS)
        if time.process_time() - before < 0.05 * IDLE_WINDOW_SECONDS:
            return
    raise BenchError("a peer's idle threads keep spinning, and would slow the other engines")


def take_turn(timer: Timer, runs: int) -> float:
    wait_until_idle()
    return timer(runs)


def alternate(timers: Mapping[str, Timer], rounds: int, turn_ms: float = 500) -> dict[str, Timing]:
    """Gives each engine one turn a round. The order rotates, so that none always goes first."""
    names = list(timers)
    runs = {name: max(MINIMUM_RUNS, round(turn_ms / take_turn(timers[name], 3))) for name in names}
    medians: dict[str, list[float]] = {name: [] for name in names}
    for _ in range(rounds):
        for name in names:
            medians[name].append(take_turn(timers[name], runs[name]))
        names = names[1:] + names[:1]
    return {name: summarise(values) for name, values in medians.items()}
