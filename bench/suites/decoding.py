"""The `decoding` suite: SmolLM2-135M, prompt and decoding from one artifact."""

import argparse
import itertools
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import onnxruntime

from bench.models.networks import cache_directory
from bench.suites.ranges import open_session
from bench.support.command import Kerntune, remove_log
from bench.support.errors import BenchError
from bench.support.machine import usable_cores
from bench.support.options import name_list, positive
from bench.support.package import import_package
from bench.support.peaks import Peaks
from bench.support.results import Results, Row
from bench.support.timing import summarise, wait_until_idle

CONTEXTS, STEPS, COMPARED_TOKENS = (128, 2048), 32, 64
QUESTION = "Write a short story about a lighthouse keeper."
LEGEND = f"""\
Tokens a second, by the median of {STEPS} steps after a prompt of that length, called from Python.
ONNX Runtime has one buffer for each cache's past and present, as in GenAI. llama.cpp runs Q4_0
under llama-bench. "At the bandwidth" is how often a plain loop reads as many bytes as the weights
and the cache have."""

Step = Callable[[list[int]], int]  # From more tokens to the likeliest next one.


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--llama-bench",
        type=Path,
        help="a build for this CPU (default: conda-forge's, without AVX)",
    )
    precisions = name_list("precision", ["fp32", "int4"])
    add("--precisions", type=precisions, default="fp32,int4", help="default: %(default)s")
    add("--threads", type=positive, default=usable_cores(), help="default: %(default)s")
    add("--time", default="2m", help="to tune a model (default: %(default)s)")
    add("--rounds", type=positive, default=3, help="turns of each engine (default: %(default)s)")
    add("--reuse-log", action="store_true", help="compile from the last run's logs, if it has any")


def kerntune_steps(model: Any) -> Step:
    context, seen = model.context(), 0
    out = {"logits": np.empty(model.outputs[0].shape, np.float32)}

    def step(tokens: list[int]) -> int:
        nonlocal seen
        seen += len(tokens)
        inputs = {"input_ids": np.array([tokens]), "attention_mask": np.ones((1, seen), np.int64)}
        return int(context.run(inputs, out)["logits"][0, -1].argmax())

    return step


def peer_steps(session: Any, cache_shape: tuple[int, ...]) -> Step:
    binding, seen, caches = session.io_binding(), 0, []
    for port in session.get_inputs():
        if port.name.startswith("past_key_values"):
            caches.append(onnxruntime.OrtValue.ortvalue_from_numpy(np.zeros(cache_shape, "f")))
            binding.bind_ortvalue_input(port.name, caches[-1])
            binding.bind_ortvalue_output(
                port.name.replace("past_key_values", "present"), caches[-1]
            )
    words = session.get_outputs()[0].shape[-1]
    logits: dict[int, Any] = {}

    def step(tokens: list[int]) -> int:
        nonlocal seen
        seen += len(tokens)
        ids, mask = np.array([tokens]), np.ones((1, seen), np.int64)
        binding.bind_cpu_input("input_ids", ids)
        binding.bind_cpu_input("attention_mask", mask)
        if len(tokens) not in logits:
            logits[len(tokens)] = np.empty((1, len(tokens), words), np.float32)
        y = logits[len(tokens)]
        binding.bind_output("logits", "cpu", 0, np.float32, y.shape, y.ctypes.data)
        session.run_with_iobinding(binding)
        assert caches
        return int(y[0, -1].argmax())

    return step


def time_turn(step: Step, prompt: list[int], longest: int) -> tuple[float, float]:
    """The milliseconds of a token of the prompt, and of one that is generated."""
    wait_until_idle()
    times = [time.perf_counter()]
    for first in range(0, len(prompt), longest):
        token = step(prompt[first : first + longest])
    for _ in range(STEPS + 1):
        times.append(time.perf_counter())
        token = step([token])
    whole, *steps = (1000 * (b - a) for a, b in itertools.pairwise(times))
    return whole / len(prompt), statistics.median(steps)


def check_tokens(model: Any) -> None:
    import torch
    import transformers

    from examples.generate_text import MODEL, generate

    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    chat = [{"role": "user", "content": QUESTION}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    network = transformers.AutoModelForCausalLM.from_pretrained(MODEL).float()
    text = network.generate(torch.tensor([prompt]), max_new_tokens=COMPARED_TOKENS, do_sample=False)
    expected = text[0, len(prompt) :].tolist()
    actual = list(itertools.islice(generate(model.context(), prompt), len(expected)))
    if actual != expected:
        raise BenchError(f"the tokens are {actual}, but PyTorch's are {expected}")


def measure(options: argparse.Namespace, package: Any, stem: Path) -> list[Row]:
    from bench.peers.llama_cpp import LlamaCpp
    from examples import generate_text as example

    precision, threads = stem.name, options.threads
    # The builder would load the system's C++ library, which is older than PyTorch needs.
    with mock.patch.dict(os.environ, LD_LIBRARY_PATH=f"{sys.prefix}/lib"):
        path = example.export(cache_directory() / f"smollm2-{precision}", precision)
    log, artifact = stem.with_suffix(".db"), stem.with_suffix(".ktm")
    setting = {**example.SETTING, "db": log, "no_packs": True, "threads": threads}
    if not (options.reuse_log and log.exists()):
        remove_log(log)
        package.tune(path, time=options.time, typical={"sequence_length": [1, 64]}, **setting)
    package.compile(path, artifact, **setting)
    model, session = package.load(artifact), open_session(path, threads)
    if precision == "fp32":
        check_tokens(model)
    llama = None
    if precision == "int4":
        llama = LlamaCpp(example.MODEL, path.parent, threads, options.llama_bench)
    decoder = json.loads((path.parent / "genai_config.json").read_text())["model"]["decoder"]
    cache_shape = 1, decoder["num_key_value_heads"], example.LONGEST_TEXT, decoder["head_size"]
    token_bytes = 2 * 4 * decoder["num_hidden_layers"] * cache_shape[1] * cache_shape[3]
    weight_bytes = path.with_suffix(".onnx.data").stat().st_size
    peaks = Peaks(stem.parent)

    rows = []
    for context in CONTEXTS:
        prompt = np.random.default_rng(0).integers(100, 40000, context).tolist()
        times: dict[str, list[float]] = {}
        for _ in range(options.rounds):
            engines = {"ORT": peer_steps(session, cache_shape), "Kerntune": kerntune_steps(model)}
            for name, step in engines.items():
                reading, writing = time_turn(step, prompt, example.LONGEST_STEP)
                times.setdefault(f"{name}, prompt", []).append(reading)
                times.setdefault(name, []).append(writing)
            wait_until_idle()
            reading_all = peaks.reading(weight_bytes + context * token_bytes, threads)
            times.setdefault("At the bandwidth", []).append(reading_all(1))
            if llama:
                wait_until_idle()
                times.setdefault(llama.name, []).append(llama.token_ms(context, STEPS))
        timings = {name: summarise(values) for name, values in times.items()}
        own = timings["Kerntune"]
        rows.append(
            {
                "Precision": precision,
                "Context": str(context),
                **{name: f"{1000 / timing.median_ms:.0f}" for name, timing in timings.items()},
                **{
                    f"Over {peer}": f"{timings[peer].over(own):.2f}x"
                    for peer in ("ORT", LlamaCpp.name)
                    if peer in timings
                },
                "Of the bandwidth": f"{timings['At the bandwidth'].over(own):.0%}",
            }
        )
    return rows


def run(options: argparse.Namespace, kerntune: Kerntune, folder: Path) -> None:
    package = import_package(kerntune, folder)
    page = Results(kerntune, folder, LEGEND, **{"ONNX Runtime": onnxruntime.__version__})
    for precision in options.precisions:
        for row in measure(options, package, folder / precision):
            page.add(row)
    page.show()
