"""Float32 networks in lower precisions, as ONNX Runtime's own tools write them."""

import importlib
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import skimage.data
import skimage.transform
import torch
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

from bench.models.networks import get_model
from bench.models.torch_export import SEED, random_images
from bench.support.accuracy import Tensor

# These come with scikit-image. Its cat is left out, since that is what the classifier is tested on.
PHOTOS = ("astronaut", "coffee", "rocket", "hubble_deep_field", "immunohistochemistry", "retina")
CROPS_OF_A_PHOTO = 3
SYNTHETIC_IMAGES = 6
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BLOCK_SIZE = 32

logging.disable(logging.INFO)  # The quantisers tell of each node.


def calibration_images(shape: tuple[int, ...]) -> Iterator[Tensor]:
    """Crops of photos, and images of the kind that the random networks were normalised for."""
    random = np.random.default_rng(SEED)
    for photo in (getattr(skimage.data, name)() for name in PHOTOS):
        for _ in range(CROPS_OF_A_PHOTO):
            side = int(min(photo.shape[:2]) * random.uniform(0.5, 1))
            top, left = (random.integers(extent - side + 1) for extent in photo.shape[:2])
            crop = skimage.transform.resize(photo[top : top + side, left : left + side], shape[2:])
            pixels = ((crop - IMAGENET_MEAN) / IMAGENET_DEVIATION).transpose(2, 0, 1)
            yield np.ascontiguousarray(pixels[None], np.float32)
    torch.manual_seed(SEED + 1)
    yield from random_images(SYNTHETIC_IMAGES, shape).numpy()[:, None]


class CalibrationReader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, name: str, shape: tuple[int, ...]) -> None:
        self._feeds = ({name: image} for image in calibration_images(shape))

    def get_next(self) -> dict[str, Tensor] | None:
        return next(self._feeds, None)


def static_int8(path: Path, source: str) -> dict[str, Tensor]:
    """QDQ with a scale for each channel. Activations are unsigned: with the quantiser's default,
    signed ones, the peers leave many layers in float32 on x86."""
    model = get_model(source)
    samples = model.load_inputs()
    ((name, sample),) = samples.items()
    with tempfile.TemporaryDirectory() as folder:
        prepared = Path(folder) / "prepared.onnx"
        quantization.quant_pre_process(model.path, prepared)
        quantization.quantize_static(
            prepared,
            path,
            CalibrationReader(name, sample.shape),
            quant_format=quantization.QuantFormat.QDQ,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )
    return samples


def weights_int4(path: Path, source: str) -> dict[str, Tensor]:
    """Each MatMul with constant weights becomes a MatMulNBits."""
    model = get_model(source)
    quantiser = MatMulNBitsQuantizer(onnx.load(model.path), block_size=BLOCK_SIZE)
    quantiser.process()
    quantiser.model.save_model_to_file(str(path))
    return model.load_inputs()


def float16(path: Path, source: str) -> dict[str, Tensor]:
    """The inputs and outputs too."""
    model = get_model(source)
    converter = importlib.import_module("onnxruntime.transformers.float16")
    onnx.save(converter.convert_float_to_float16(onnx.load(model.path), keep_io_types=False), path)
    samples = model.load_inputs().items()
    return {name: x.astype(np.float16) if x.dtype == np.float32 else x for name, x in samples}
