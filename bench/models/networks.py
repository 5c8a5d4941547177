"""The table of benchmark networks, and the cache of their ONNX files.

`python -m bench.models.networks [NAME...]` fills the cache and prints the paths.
"""

import importlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.support.accuracy import Tensor
from bench.support.errors import UnavailableError

SHARED_DATA = Path(__file__).resolve().parents[3] / "shared" / "data"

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


def lazily(module: str, function: str, **options: object) -> Exporter:
    """PyTorch takes seconds to load, and a full cache has no use for it."""

    def export(path: Path) -> dict[str, Tensor]:
        source = importlib.import_module(f"bench.models.{module}")
        write: Callable[..., dict[str, Tensor]] = getattr(source, function)
        return write(path, **options)

    return export


def from_pytorch(architecture: str, size: int = 224, **options: object) -> Exporter:
    return lazily("torch_export", "export_random", architecture=architecture, size=size, **options)


def from_shared_data(file: str, input_name: str, shape: tuple[int, ...]) -> Exporter:
    def copy(path: Path) -> dict[str, Tensor]:
        if not (SHARED_DATA / file).exists():
            raise UnavailableError(f"{SHARED_DATA / file} does not exist")
        shutil.copyfile(SHARED_DATA / file, path)
        return {input_name: np.random.default_rng(0).random(shape, np.float32)}

    return copy


# A name that ends in `_dynamo` is from PyTorch's newer exporter, as is distilgpt2.
NETWORKS: dict[str, Exporter] = {
    "resnet18": from_pytorch("resnet18"),
    "resnet50": from_pytorch("resnet50"),
    "resnet50_batch8": from_pytorch("resnet50", batch=8),
    "mobilenet_v2": from_pytorch("mobilenet_v2"),
    "mobilenet_v3_small": from_pytorch("mobilenet_v3_small"),
    "resnet18_pretrained": lazily("pretrained", "export_resnet18"),
    "mobilefacenet": from_pytorch("mobilefacenet", 112),
    "mobilenet_v1_tensorflow": lazily("layer_export", "export_tensorflow_mobilenet"),
    "mobilenet_v3_yolo": from_pytorch("mobilenet_v3_yolo", 320),
    "mobilenet_v2_training": lazily("layer_export", "export_training_step"),
    "efficientnet_b0": from_pytorch("efficientnet_b0"),
    "efficientnet_b0_dynamo": from_pytorch("efficientnet_b0", dynamo=True),
    "squeezenet1_1": from_pytorch("squeezenet1_1"),
    "shufflenet_v2": from_pytorch("shufflenet_v2_x1_0"),
    "shufflenet_v2_dynamo": from_pytorch("shufflenet_v2_x1_0", dynamo=True),
    "densenet121": from_pytorch("densenet121"),
    "vit_tiny": from_pytorch("vit_tiny"),
    "vit_tiny_dynamo": from_pytorch("vit_tiny", dynamo=True),
    "vit_small": from_pytorch("vit_small"),
    "yolo_640": from_pytorch("csp_yolo", 640),
    "minilm": lazily("pretrained", "fetch_minilm", file="onnx/model.onnx"),
    "bert_base": lazily("pretrained", "export_bert"),
    "whisper_tiny_encoder": lazily("pretrained", "export_whisper_encoder"),
    "distilgpt2": lazily("pretrained", "export_distilgpt2"),
    "ultraface": from_shared_data("ultraface-rfb-320.onnx", "input", (1, 3, 240, 320)),
    "fastestdet": from_shared_data("fastestdet.onnx", "input.1", (1, 3, 352, 352)),
}

STATIC_INT8 = ("resnet18", "resnet50", "mobilenet_v2", "squeezenet1_1", "resnet18_pretrained")
FLOAT16 = ("resnet50", "mobilenet_v2", "bert_base")

# Each is named after the float32 network above that it is made from, and its precision.
QUANTISED_NETWORKS: dict[str, Exporter] = {
    **{f"{name}_int8": lazily("quantise", "static_int8", source=name) for name in STATIC_INT8},
    "minilm_int8": lazily("pretrained", "fetch_minilm", file="onnx/model_quantized.onnx"),
    "vit_small_int4": lazily("quantise", "weights_int4", source="vit_small"),
    **{f"{name}_float16": lazily("quantise", "float16", source=name) for name in FLOAT16},
}


def float32_source(quantised: str) -> str:
    return quantised.rpartition("_")[0]


def expected_path(model: Path) -> Path:
    """Where the exporter of a model that ONNX Runtime cannot run leaves the right outputs."""
    return model.with_suffix(".npz")


def cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kerntune" / "models"


def export_to_cache(name: str, path: Path) -> None:
    """The model moves into place last, so an interrupted export leaves nothing that looks whole."""
    print(f"exporting {name}", file=sys.stderr)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch) / path.name
        for input_name, sample in (NETWORKS | QUANTISED_NETWORKS)[name](draft).items():
            np.save(path.with_name(f"{name}.{input_name}.npy"), sample)
        if expected_path(draft).exists():
            expected_path(draft).replace(expected_path(path))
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
