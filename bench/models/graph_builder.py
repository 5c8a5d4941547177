"""Writes an ONNX graph node by node, for the networks that no exporter here produces."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from bench.support.accuracy import Tensor

Operand = str | ArrayLike | None


class GraphBuilder:
    """An operand is a tensor's name, a constant (float64 becomes `real`), or None if omitted."""

    real: type = np.float32

    def __init__(self, opset: int = 17) -> None:
        self.opset = opset
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.samples: dict[str, Tensor] = {}

    def input(self, sample: Tensor, name: str = "") -> str:
        name = name or f"input_{len(self.samples)}"
        self.samples[name] = sample
        return name

    def name_of(self, operand: Operand) -> str:
        if operand is None or isinstance(operand, str):
            return operand or ""
        values = np.asarray(operand)
        values = values.astype(self.real) if values.dtype == np.float64 else values
        self.weights.append(numpy_helper.from_array(values, f"weight_{len(self.weights)}"))
        return self.weights[-1].name

    def outputs(
        self, count: int, operator: str, *operands: Operand, **attributes: Any
    ) -> list[str]:
        """Adds a node of `count` outputs. `operator` may start with a domain and a dot."""
        domain, _, operator = operator.rpartition(".")
        name = f"{operator.lower()}_{len(self.nodes)}"
        results = [name, *(f"{name}_{index}" for index in range(1, count))]
        node = helper.make_node(operator, [*map(self.name_of, operands)], results, name)
        if domain:
            node.domain = domain
        for key, value in attributes.items():
            kind = onnx.AttributeProto.INTS if isinstance(value, list) and not value else None
            node.attribute.append(helper.make_attribute(key, value, attr_type=kind))
        self.nodes.append(node)
        return results

    def __call__(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        return self.outputs(1, operator, *operands, **attributes)[0]

    def model(self, *outputs: str) -> onnx.ModelProto:
        """The outputs' types and shapes are left to be inferred."""
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.samples.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "network", inputs, results, self.weights)
        domains = sorted({node.domain for node in self.nodes} - {""})
        opsets = [("", self.opset), *((domain, 1) for domain in domains)]
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid(*pair) for pair in opsets], ir_version=10
        )
