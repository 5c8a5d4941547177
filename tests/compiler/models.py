"""Building models in a test, running them through Kerntune, and comparing with a reference."""

import json
import subprocess

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from bench.models.graph_builder import GraphBuilder

INT64_MAX = 2**63 - 1


class Graph(GraphBuilder):
    """One model holds many cases: each is an output, with its right value or the evaluator's."""

    noise = 1e-30  # A difference that never matters.

    def __init__(self, opset=21, seed=0):
        super().__init__(opset)
        self.rng = np.random.default_rng(seed)
        self.cases = {}

    def values(self, *shape):
        return self.rng.standard_normal(shape).astype(np.float32)

    def random(self, *shape):
        return self.input(self.values(*shape))

    def given(self, values, dtype=np.float32):
        return self.input(np.asarray(values, dtype))

    def integers(self, low, high, *shape, dtype=np.int64):
        return self.given(self.rng.integers(low, high, shape), dtype)

    def expect(self, name, value=None):
        self.cases[name] = value
        return name

    def case(self, operator, *operands, **attributes):
        return self.expect(self(operator, *operands, **attributes))

    def finish(self):
        return self.model(*self.cases)

    def expected(self):
        unknown = [name for name, value in self.cases.items() if value is None]
        evaluated = {}
        if unknown:
            with np.errstate(all="ignore"):
                values = ReferenceEvaluator(self.nodes_for(unknown)).run(None, self.samples)
            evaluated = dict(zip(unknown, values, strict=True))
        return [np.asarray(evaluated.get(name, value)) for name, value in self.cases.items()]

    def nodes_for(self, outputs):
        """The model without the nodes that `outputs` do not need, which the evaluator may lack."""
        model, needed = self.model(*outputs), set(outputs)
        for index, node in reversed(list(enumerate(self.nodes))):
            if needed.intersection(node.output):
                needed.update(node.input)
            else:
                del model.graph.node[index]
        return model

    def describe(self, name):
        node = next((node for node in self.nodes if name in node.output), None)
        if node is None:
            return name
        shapes = [self.samples[x].shape for x in node.input if x in self.samples]
        return f"{onnx.printer.to_text(node)} on {shapes}"


def assert_close(actual, expected, message="", noise=0):
    assert actual.shape == expected.shape, message
    assert actual.dtype.kind == expected.dtype.kind, message
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, message)
        return
    finite = np.abs(expected[np.isfinite(expected)])
    scale = np.median(finite) + finite.mean() / 100 if finite.size else 0
    np.testing.assert_allclose(actual, expected, 1e-4, 1e-4 * scale + noise, err_msg=message)


class Compiler:
    def __init__(self, program, folder, target, runner=()):
        self.program, self.folder, self.target, self.runner = program, folder, target, runner
        self.artifact = folder / "model.ktm"

    def call(self, *arguments, status=0, **options):
        options = {"cwd": self.folder, "text": True, "timeout": 300, **options}
        done = subprocess.run([self.program, *arguments], capture_output=True, **options)
        assert done.returncode == status, done.stderr
        return done

    def path_of(self, model):
        if not isinstance(model, onnx.ModelProto | bytes):
            return model
        path = self.folder / "model.onnx"
        path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        return path

    def compile(self, model, *options, **call):
        """Returns what it told the user."""
        source = [self.path_of(model), "--target", self.target, "--no-packs"]
        return self.call("compile", *source, "-o", self.artifact, *options, **call).stderr

    def input_options(self, samples):
        for index, (name, sample) in enumerate(samples.items()):
            np.save(self.folder / f"input_{index}.npy", sample)
            yield from ("--input", f"{name}=input_{index}.npy")

    def run(self, samples):
        files = [*self.input_options(samples), "--output-dir", "out"]
        self.call("run", self.artifact, *files, *self.runner)
        return self.outputs()

    def failure(self, samples):
        files = [*self.input_options(samples), "--output-dir", "out"]
        return self.call("run", self.artifact, *files, *self.runner, status=1).stderr

    def outputs(self):
        count = len(list(self.folder.glob("out/output_*.npy")))
        return [np.load(self.folder / "out" / f"output_{index}.npy") for index in range(count)]

    def check(self, graph, model=None, *options):
        """`model` is another way to write the graph."""
        self.compile(model or graph.finish(), *options)
        outputs = self.run(graph.samples)
        for name, actual, right in zip(graph.cases, outputs, graph.expected(), strict=True):
            assert_close(actual, right, graph.describe(name), graph.noise)

    def refusal(self, model, *options):
        """The one error line of a compilation that fails and leaves no file."""
        lines = self.compile(model, *options, status=1).splitlines()
        assert [line.startswith("error: ") for line in lines].count(True) == 1
        assert not self.artifact.exists()
        return lines[-1]

    def workloads(self, model):
        """The text of each workload that the model calls; of a block, those of its members."""
        reply = json.loads(self.call("workloads", self.path_of(model), "--json").stdout)
        return [
            text
            for entry in reply["workloads"]
            for text in entry["count"] * (entry["members"] or [entry["text"]])
        ]
