"""The text for people is made from the JSON result. Reading a key that the result lacks ends the
program, so these commands, with those of the other tests, reach every place that reads one."""

import re

import numpy as np
import onnx

from bench.models.graph_builder import GraphBuilder
from tests.support.command import ROOT, SETTING


def strings_in(folder, pattern):
    return {
        s for path in (ROOT / folder).rglob("*.c") for s in re.findall(pattern, path.read_text())
    }


def test_every_key_that_is_read_is_one_that_the_library_writes():
    read = strings_in("cli", r'(?:_at|kt_has_member)\([^"();]*(?:\([^()]*\)[^"();]*)*"(\w+)"')
    assert {"median_ms", "command", "over_default"} <= read
    assert not read - strings_in("api", r'"(\w+)"')


def test_the_details_of_kernels_are_those_of_the_json(tuned):
    for command, key in [
        (["inspect", "n.ktm"], "kernels"),
        (["workloads", "network.onnx", *SETTING], "workloads"),
        (["db", "list"], "workloads"),
    ]:
        text, entries = tuned.execute(*command, "-v").stdout, tuned(*command)[key]
        assert entries and all(e["label"] in text and e["text"] in text for e in entries)
    text = tuned.execute("tune", "network.onnx", *SETTING, "--trials", 1, "-v").stdout
    assert "contraction " in text and "network.onnx, timed whole" in text


def test_a_profile_times_each_call_of_a_repeated_kernel(kerntune):
    g = GraphBuilder()
    y = g.input(np.ones((8, 8), np.float32))
    for _ in range(2):
        y = g("MatMul", y, np.ones((8, 8)))
    onnx.save(g.model(y), kerntune.folder / "network.onnx")
    kerntune.compile()
    text = kerntune.execute("bench", "n.ktm", "--runs", 3, "--profile").stdout
    assert re.findall(r"[\d.]+ ms: MatMul '(\w+)'", text) == ["matmul_0", "matmul_1"]
    figures = re.search(r"floor (\S+) ms, at (\S+) GFLOP/s, (\S+) GB/s .* (\S+) GB/s", text)
    assert all(float(figure) > 0 for figure in figures.groups()[1:])


def test_the_list_of_devices_is_that_of_the_json(kerntune):
    kerntune = kerntune.where(KERNTUNE_OPENCL="/no/such/library.so")
    text, result = kerntune.execute("devices").stdout, kerntune("devices")
    assert all(device["target"] in text for device in result["devices"])
    assert result["unavailable"] and all(d["reason"] in text for d in result["unavailable"])
    assert ", ".join(result["named_targets"]) in text
