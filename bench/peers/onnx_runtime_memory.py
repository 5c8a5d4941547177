"""The megabytes that ONNX Runtime holds at its peak while it runs a network.

`python -m bench.peers.onnx_runtime_memory NETWORK THREADS [LENGTH]` prints them. Python, the
library's own code and the peak of loading are left out.
"""

import sys
from pathlib import Path

from bench.models.networks import get_model
from bench.peers.onnx_runtime import OnnxRuntime


def megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def main(network: str, threads: int, length: int | None = None) -> None:
    before = megabytes("VmRSS")
    peer = OnnxRuntime(get_model(network), threads, length=length)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    peer.median_ms(3)
    print(megabytes("VmHWM") - before)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
