"""Writes ONNX models and tensors with no package at all, for machines that lack `onnx`."""

import struct
from collections.abc import Mapping, Sequence
from pathlib import Path

Shape = Sequence[int | str]  # A text names a dimension.
Attribute = int | float | list[int]

FLOAT = 1
REAL, INT, INTS = 1, 2, 7
IR_VERSION = 8
OPSET = 17


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number: int, *values: int | str | bytes) -> bytes:
    """A Protocol Buffers field, repeated for each value. Integers are not negative."""

    def encode(value: int | str | bytes) -> bytes:
        if isinstance(value, int):
            return varint(number << 3) + varint(value)
        data = value.encode() if isinstance(value, str) else value
        return varint(number << 3 | 2) + varint(len(data)) + data

    return b"".join(map(encode, values))


def tensor(name: str, shape: Shape, data: bytes, dtype: int = FLOAT) -> bytes:
    """A TensorProto, which is also the contents of a `.pb` file."""
    return field(1, *shape) + field(2, dtype) + field(8, name) + field(9, data)


def port(name: str, shape: Shape, dtype: int) -> bytes:
    dimensions = field(1, *(field(1 if isinstance(size, int) else 2, size) for size in shape))
    return field(1, name) + field(2, field(1, field(1, dtype) + field(2, dimensions)))


def attribute(name: str, value: Attribute) -> bytes:
    if isinstance(value, float):
        return field(1, name) + varint(2 << 3 | 5) + struct.pack("<f", value) + field(20, REAL)
    if isinstance(value, int):
        return field(1, name) + field(3, value) + field(20, INT)
    return field(1, name) + field(8, *value) + field(20, INTS)


class Graph:
    """Each method that adds something returns the name of its value."""

    def __init__(self, inputs: Mapping[str, Shape]) -> None:
        self._parts = [field(2, "graph")]
        self._domains: set[str] = set()
        for name, shape in inputs.items():
            self.input(name, shape)

    def input(self, name: str, shape: Shape, dtype: int = FLOAT) -> str:
        self._parts.append(field(11, port(name, shape, dtype)))
        return name

    def output(self, name: str, shape: Shape, dtype: int = FLOAT) -> None:
        self._parts.append(field(12, port(name, shape, dtype)))

    def weight(self, shape: Shape, data: bytes, dtype: int = FLOAT) -> str:
        name = f"weight_{len(self._parts)}"
        self._parts.append(field(5, tensor(name, shape, data, dtype)))
        return name

    def node(self, operator: str, *inputs: str, **attributes: Attribute) -> str:
        """An operator of another domain is named after that, as in com.microsoft.Gelu."""
        name, (domain, _, operator) = f"value_{len(self._parts)}", operator.rpartition(".")
        settings = field(5, *(attribute(*item) for item in attributes.items()))
        if domain:
            self._domains.add(domain)
            settings += field(7, domain)
        self._parts.append(
            field(1, field(1, *inputs) + field(2, name) + field(4, operator) + settings)
        )
        return name

    def save(self, path: Path, output: str, shape: Shape, dtype: int = FLOAT) -> None:
        self.output(output, shape, dtype)
        opsets = [field(2, OPSET), *(field(1, domain) + field(2, 1) for domain in self._domains)]
        path.write_bytes(field(1, IR_VERSION) + field(7, b"".join(self._parts)) + field(8, *opsets))


def save_product(path: Path, rows: int, columns: int, depth: int) -> None:
    """The product of the inputs `a` and `b`. As for a BLAS, neither can be packed beforehand."""
    graph = Graph({"a": (rows, depth), "b": (depth, columns)})
    graph.save(path, graph.node("MatMul", "a", "b"), (rows, columns))
