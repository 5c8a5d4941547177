"""PyTorch at its best in true float32: cuBLAS and cuDNN in a CUDA graph, or else the CPU."""

import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch

from bench.gpu_check.cases import Case

WARM_UP_RUNS = 3


def configure() -> None:
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    torch.manual_seed(0)


def share_nvrtc() -> None:
    """Lets Kerntune find the NVRTC that pip installs beside PyTorch, wherever the toolkit is."""
    libraries = Path(torch.__file__).parents[1].glob("nvidia/*/lib/libnvrtc.so.*")
    folders = [os.environ.get("LD_LIBRARY_PATH"), *(str(path.parent) for path in libraries)]
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))


def cuda_timer(call: Callable[[], object]) -> Callable[[], float]:
    """Times replays of a graph by events, as Kerntune times its own."""
    # Warming up picks cuDNN's algorithms. PyTorch asks that it happen on a side stream.
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(WARM_UP_RUNS):
            call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))

    def replay() -> float:
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end))

    return replay


def cpu_timer(call: Callable[[], object]) -> Callable[[], float]:
    def run() -> float:
        start = time.perf_counter()
        call()
        return 1000 * (time.perf_counter() - start)

    return run


def measure_in(case: Case, device: str, layout: torch.memory_format, runs: int) -> float:
    operands = [
        tensor.to(device, memory_format=layout if tensor.dim() == 4 else torch.contiguous_format)
        for tensor in (*case.inputs.values(), *case.weights)
    ]
    timer = (cuda_timer if device == "cuda" else cpu_timer)(lambda: case.function(*operands))
    return statistics.median([timer() for _ in range(2 * runs)][runs:])


def median_ms(case: Case, device: str, runs: int) -> float:
    """In the faster of PyTorch's two layouts for images."""
    layouts = (torch.contiguous_format, torch.channels_last)
    return min(measure_in(case, device, layout, runs) for layout in layouts)


def reference(case: Case, device: str) -> torch.Tensor:
    """The answer in float64."""
    operands = (tensor.to(device).double() for tensor in (*case.inputs.values(), *case.weights))
    return case.function(*operands).cpu()
