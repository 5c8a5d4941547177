"""Exports PyTorch networks whose random weights behave like trained ones.

As initialised, a deep network's activations fade or explode, its output hardly depends on its
input, and a wrong kernel would pass any comparison. Calibrated batch norms keep every layer alive.
"""

import warnings
from pathlib import Path

import torch
import torchvision

from bench.models import architectures
from bench.support.accuracy import Tensor, worst_error
from bench.support.errors import BenchError

SEED = 0
OPSET = 17
CALIBRATION_IMAGES = 16
# Two inputs must give outputs at least this far apart: hundreds of times the tolerance.
MINIMUM_SENSITIVITY = 0.05


def random_images(count: int, shape: tuple[int, ...]) -> torch.Tensor:
    """Noise over coarse blobs of colour: global pooling makes all white noise look alike."""
    _, channels, height, width = shape
    blobs = torch.nn.functional.interpolate(
        torch.randn(count, channels, 4, 4), size=(height, width), mode="bilinear"
    )
    return blobs + 0.5 * torch.randn(count, channels, height, width)


def calibrate(network: torch.nn.Module, shape: tuple[int, ...]) -> None:
    """Gives each batch norm a random scale and shift, and the statistics of its real input."""
    network.eval()
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            torch.nn.init.uniform_(module.weight, 0.5, 1.5)
            torch.nn.init.normal_(module.bias, 0.5, 0.3)
            module.momentum = 1.0
            module.train()
    network(random_images(CALIBRATION_IMAGES, shape))
    network.eval()


def outputs_of(network: torch.nn.Module, sample: torch.Tensor) -> list[Tensor]:
    with torch.no_grad():
        result = network(sample)
    return [output.numpy() for output in (result if isinstance(result, tuple) else [result])]


def prepare(network: torch.nn.Module, shape: tuple[int, ...], name: str) -> torch.Tensor:
    """Calibrates the network, checks that its input matters, and returns a sample of that."""
    sample = random_images(shape[0], shape)
    with torch.no_grad():
        calibrate(network, shape)
    other = random_images(shape[0], shape)
    sensitivity = worst_error(outputs_of(network, other), outputs_of(network, sample))
    if not MINIMUM_SENSITIVITY <= sensitivity < float("inf"):
        raise BenchError(
            f"two inputs move the output of {name} by {sensitivity:.1e}; "
            "comparing such outputs would show nothing"
        )
    return sample


def export(
    network: torch.nn.Module, sample: torch.Tensor, path: Path, dynamo: bool = False
) -> dict[str, Tensor]:
    with warnings.catch_warnings():
        # The TorchScript exporter is deprecated, but it wrote most of the files in circulation.
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            network,
            (sample,),
            str(path),
            input_names=["input"],
            output_names=["output"],
            opset_version=None if dynamo else OPSET,
            dynamo=dynamo,
            external_data=False,
            verbose=False,
        )
    return {"input": sample.numpy()}


def create(architecture: str) -> torch.nn.Module:
    if architecture in architectures.BUILDERS:
        return architectures.BUILDERS[architecture]()
    return torchvision.models.get_model(architecture, weights=None)


def export_random(
    path: Path, architecture: str, size: int = 224, dynamo: bool = False, batch: int = 1
) -> dict[str, Tensor]:
    torch.manual_seed(SEED)
    network = create(architecture)
    sample = prepare(network, (batch, 3, size, size), architecture)
    return export(network, sample, path, dynamo)
