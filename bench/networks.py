"""The table of benchmark networks, and the cache of their ONNX files.

`python -m bench.networks [NAME...]` fills the cache and prints the paths.
"""

import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.accuracy import Tensor

# Writes the ONNX file at the path, and returns a sample of each input by name.
Exporter = Callable[[Path], dict[str, Tensor]]


@dataclass(frozen=True)
class Model:
    """An ONNX file, with a `.npy` file for each of its inputs."""

    name: str
    path: Path
    inputs: dict[str, Path]

    def load_inputs(self) -> dict[str, Tensor]:
        return {name: np.load(path) for name, path in self.inputs.items()}


def from_torchvision(architecture: str, shape: tuple[int, ...] = (1, 3, 224, 224)) -> Exporter:
    def export(path: Path) -> dict[str, Tensor]:
        # PyTorch takes seconds to load, and a full cache has no use for it.
        from bench.torch_export import export_torchvision

        return export_torchvision(architecture, shape, path)

    return export


NETWORKS: dict[str, Exporter] = {
    "resnet18": from_torchvision("resnet18"),
    "resnet50": from_torchvision("resnet50"),
    "mobilenet_v2": from_torchvision("mobilenet_v2"),
}


def cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kerntune" / "models"


def export_to_cache(name: str, path: Path) -> None:
    """The model moves into place last, so an interrupted export leaves nothing that looks whole."""
    print(f"exporting {name}", file=sys.stderr)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch) / path.name
        for input_name, sample in NETWORKS[name](draft).items():
            np.save(path.with_name(f"{name}.{input_name}.npy"), sample)
        draft.replace(path)


def get_model(name: str) -> Model:
    """The cached `NAME.onnx` and its `NAME.INPUT.npy` files, exported first if they are missing."""
    path = cache_directory() / f"{name}.onnx"
    pattern = f"{name}.*.npy"
    if not path.exists() or not any(path.parent.glob(pattern)):
        export_to_cache(name, path)
    samples = sorted(path.parent.glob(pattern))
    return Model(name, path, {sample.stem.removeprefix(f"{name}."): sample for sample in samples})


if __name__ == "__main__":
    for network in sys.argv[1:] or NETWORKS:
        print(get_model(network).path)
