"""Ranges, states, streams and device tensors, on one layer of attention over its own cache."""

import contextlib
from pathlib import Path
from typing import Any

import torch

from bench.gpu_check.layers import ONNX_TYPES, Runner, Writer
from bench.models.onnx_writer import Graph

HEADS, DEPTH = 4, 64
WIDTH = HEADS * DEPTH
LENGTHS = (19, 1, 1, 64, 7, 1)


def write_layer(path: Path, dtype: torch.dtype) -> tuple[list[torch.Tensor], list[str]]:
    """Returns its weights, and the options to compile it with."""
    graph, number = Graph({}), ONNX_TYPES[dtype]
    net, x = Writer(graph, dtype), graph.input("x", (1, "new", WIDTH), number)
    x = net.normalize(x, WIDTH)
    queries, *latest = (net.by_heads(net.linear(x, WIDTH, WIDTH), HEADS, DEPTH) for _ in range(3))
    options, caches = ["--dim", "new=1..64", "--dim", "past=0..256"], []
    for name, rows in zip(("keys", "values"), latest, strict=True):
        past = graph.input(name, (1, HEADS, "past", DEPTH), number)
        caches.append(graph.node("Concat", past, rows, axis=2))
        graph.output(caches[-1], (1, HEADS, "all", DEPTH), number)
        options += ["--state", f"{caches[-1]}={past}"]
    graph.save(
        path, net.attend(queries, caches[0], caches[1], HEADS, DEPTH), (1, "new", WIDTH), number
    )
    return net.weights, options


def expected_rows(weights: list[torch.Tensor], so_far: torch.Tensor, count: int) -> torch.Tensor:
    net = Runner(weight.double() for weight in weights)
    x = net.normalize(so_far.double(), WIDTH)
    queries, keys, values = (
        net.by_heads(net.linear(x, WIDTH, WIDTH), HEADS, DEPTH) for _ in range(3)
    )
    return net.attend(queries[:, :, -count:], keys, values, HEADS, DEPTH)


def worst_error(model: Any, weights: list[torch.Tensor], device: str) -> float:
    """On a GPU, each input is still being made on a side stream when the run is asked for."""
    stream = torch.cuda.Stream() if device == "cuda" else None
    context, steps, errors = model.context(), [], []
    for length in LENGTHS:
        steps.append(torch.randn(1, length, WIDTH).to(weights[0].dtype))
        with torch.cuda.stream(stream) if stream else contextlib.nullcontext():
            x = steps[-1].to(device)
            if stream:
                torch.cuda._sleep(10_000_000)
            (given,) = context.run({"x": x.clone()}, stream=stream).values()
            actual = torch.from_dlpack(given).cpu()
        expected = expected_rows(weights, torch.cat(steps, 1), length)
        errors.append((actual - expected).norm() / expected.norm())
    return float(torch.stack(errors).max())
