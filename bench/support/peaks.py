"""The machine's peak rates of multiply-adds, of reading memory and between cores, from peaks.c."""

from pathlib import Path

from bench.support.errors import BenchError
from bench.support.process import Argument, execute
from bench.support.timing import Timer

# The fastest first, each with the feature that it needs.
INSTRUCTIONS = {
    "tdpbusd": "amx-int8",
    "vpdpbusd-zmm": "avx512vnni",
    "vpdpbusd-ymm": "avxvnni",
    "vpmaddwd-zmm": "avx512bw",
    "vpmaddwd-ymm": "avx2",
    "sdot": "dotprod",
    "smlal": "neon",
}


def best_instruction(features: list[str]) -> str:
    """`features` are a target's, as `kerntune devices` names them."""
    for name, feature in INSTRUCTIONS.items():
        if feature in features:
            return name
    raise BenchError("no peak is known for a target without AVX2 or NEON; leave out that part")


class Peaks:
    """Each timer gives the time that so much work would take at the peak, measured at each turn."""

    def __init__(self, folder: Path) -> None:
        self._program = folder.resolve() / "peaks"
        source = Path(__file__).with_suffix(".c")
        execute(["cc", "-O3", "-march=native", "-fopenmp", source, "-o", self._program])

    def _timer(self, work: float, *arguments: Argument) -> Timer:
        return lambda _: 1000 * work / float(execute([self._program, *arguments]))

    def multiply_adds(self, count: int, instruction: str, threads: int) -> Timer:
        return self._timer(count, threads, instruction)

    def reading(self, size: int, threads: int) -> Timer:
        return self._timer(size, threads, "memory", size)

    def transfer_ns(self, threads: int) -> float:
        """What a cache line takes from one core to the next."""
        command: list[Argument] = [
            "env",
            "OMP_PROC_BIND=spread",
            self._program,
            threads,
            "transfer",
        ]
        return 1e9 / float(execute(command))
