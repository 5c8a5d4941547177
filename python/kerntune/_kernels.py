"""A user's own kernel, from a T1 specification in a dict and arguments in NumPy arrays."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kerntune._errors import Code, error

Specification = Mapping[str, Any]
Argument = np.ndarray[Any, Any] | np.generic
TYPES = {"float16": "half", "float32": "float", "float64": "double"}
ALIASES = {"int": "int32", "uint": "uint32", "float32": "float", "float64": "double"}


def describe(name: str, value: Argument, folder: Path | None) -> dict[str, Any]:
    """Its data goes into `folder`; a lookup needs none."""
    if not isinstance(value, np.ndarray | np.generic) or value.dtype.kind not in "biuf":
        message = f"'{name}' must be a NumPy array, or a scalar with a type such as numpy.int32(7)"
        raise error(Code.INVALID, message)
    entry = {"Type": TYPES.get(value.dtype.name, value.dtype.name)}
    if value.ndim == 0 and not np.isfinite(value):
        raise error(Code.INVALID, f"'{name}' is {value}; give a finite scalar, or pass an array")
    if value.ndim == 0:
        return entry | {"MemoryType": "Scalar", "FillType": "Constant", "FillValue": value.item()}
    path = None if folder is None else folder / str(len([*folder.iterdir()]))
    if path:
        value.astype(value.dtype.newbyteorder("="), copy=False).tofile(path)
    vector = {"MemoryType": "Vector", "Size": value.size}
    return entry | vector | {"FillType": "BinaryRaw", "DataSource": str(path)}


def check_type(name: str, given: Specification, declared: str) -> None:
    element = re.sub(r"^(half|float|double)(2|4|8|16)$", r"\1", declared.lower())
    if given["MemoryType"] == "Vector" and ALIASES.get(element, element) not in (
        given["Type"],
        "custom",
    ):
        raise error(Code.INVALID, f"{name} is {given['Type']}; convert it to {declared}")


def fill_arguments(
    declared: Sequence[Specification], arguments: Mapping[str, Argument], folder: Path | None
) -> list[Specification]:
    if unknown := set(arguments) - {entry.get("Name") for entry in declared}:
        raise error(Code.NOT_FOUND, f"the specification has no argument {min(unknown)!r}")
    filled: list[Specification] = []
    for entry in declared:
        name = entry.get("Name", "")
        given = describe(name, arguments[name], folder) if name in arguments else {}
        if given and "Type" in entry:
            check_type(f"'{name}'", given, entry["Type"])
        kept = {key: entry[key] for key in ("MemoryType", "Type", "Size") if key in entry}
        filled.append({**entry, **given, **kept})
    return filled


def fill_references(
    kernel: Specification, references: Mapping[str, Argument], folder: Path | None
) -> list[Specification]:
    declared = {entry.get("TargetName"): entry for entry in kernel.get("ReferenceArguments", [])}
    types = {entry.get("Name"): entry.get("Type") for entry in kernel["Arguments"]}
    for name, value in references.items():
        given = describe(name, value, folder)
        check_type(f"the reference for '{name}'", given, types.get(name) or given["Type"])
        declared[name] = {**declared.get(name, {}), "TargetName": name, **given}
    return [*declared.values()]


def plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, Iterable):
        return [*value]
    raise error(Code.INVALID, f"a specification cannot hold a {type(value).__name__}")


def serialise(
    specification: Specification,
    arguments: Mapping[str, Argument] | None = None,
    references: Mapping[str, Argument] | None = None,
    folder: Path | None = None,
) -> bytes:
    kernel = dict(specification.get("KernelSpecification", {}))
    declared = kernel.get("Arguments") or [
        {"Name": name, "Output": name in (references or ())} for name in arguments or ()
    ]
    kernel["Arguments"] = fill_arguments(declared, arguments or {}, folder)
    kernel["ReferenceArguments"] = fill_references(kernel, references or {}, folder)
    return json.dumps({**specification, "KernelSpecification": kernel}, default=plain).encode()
