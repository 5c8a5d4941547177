"""PyTorch at its best: cuBLAS and cuDNN in a CUDA graph, or else the CPU. And timing beside it."""

import os
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch

from bench.gpu_check.cases import Case

Call = Callable[[], object]

WARM_UP_RUNS = 3
HEAD_START_CYCLES = 1_000_000


def configure() -> None:
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    torch.manual_seed(0)


def share_nvrtc() -> None:
    """Lets Kerntune find the NVRTC that pip installs beside PyTorch, wherever the toolkit is."""
    libraries = Path(torch.__file__).parents[1].glob("nvidia/*/lib/libnvrtc.so.*")
    folders = [os.environ.get("LD_LIBRARY_PATH"), *(str(path.parent) for path in libraries)]
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))


class Replay:
    """A call as a CUDA graph, which keeps alive all that it reads."""

    def __init__(self, call: Call) -> None:
        # Warming up picks cuDNN's algorithms. PyTorch asks that it happen on a side stream.
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(WARM_UP_RUNS):
                call()
        torch.cuda.synchronize()
        self._call, self._graph = call, torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph):
            call()

    def __call__(self) -> None:
        self._graph.replay()


def calls_of(case: Case, device: str) -> list[Call]:
    """In each of PyTorch's two layouts, if the case has images."""
    torch.backends.cuda.matmul.allow_tf32 = case.allows_tf32
    tensors = (*case.inputs.values(), *case.weights)

    def call_in(layout: torch.memory_format) -> Call:
        operands = [
            x.to(device, memory_format=layout) if x.dim() == 4 else x.to(device) for x in tensors
        ]

        def call() -> torch.Tensor:
            return case.function(*operands)

        return Replay(call) if device == "cuda" else call

    layouts = (torch.contiguous_format, torch.channels_last)
    return [call_in(layout) for layout in layouts[: 2 if tensors[0].dim() == 4 else 1]]


def reference(case: Case, device: str) -> torch.Tensor:
    """The answer in float64. Only tokens stay integers."""
    tensors = (x.to(device) for x in (*case.inputs.values(), *case.weights))
    return case.function(*(x if x.dtype == torch.int64 else x.double() for x in tensors))


def milliseconds_of(call: Call, device: str) -> float:
    if device != "cuda":
        begun = time.perf_counter()
        call()
        return 1000 * (time.perf_counter() - begun)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    # The GPU is kept busy until the call is queued, so the host's share is not timed.
    torch.cuda._sleep(HEAD_START_CYCLES)
    start.record()
    call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end))


def medians_ms(calls: Sequence[Call], device: str, runs: int) -> list[float]:
    """They take turns, of a few runs each. The first of a turn only fills the caches."""
    times: list[list[float]] = [[] for _ in calls]
    while len(times[0]) < runs:
        for call, own in zip(calls, times, strict=True):
            own += [milliseconds_of(call, device) for _ in range(min(runs, 5) + 1)][1:]
    return [statistics.median(own) for own in times]
