"""Exports PyTorch networks whose random weights behave like trained ones.

As initialised, a deep network's activations fade or explode, its output hardly depends on its
input, and a wrong kernel would pass any comparison. Calibrated batch norms keep every layer alive.
"""

import warnings
from pathlib import Path

import torch
import torchvision

from bench.accuracy import Tensor, relative_error
from bench.errors import BenchError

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


def check_sensitivity(network: torch.nn.Module, sample: torch.Tensor, name: str) -> None:
    other = random_images(len(sample), tuple(sample.shape))
    sensitivity = relative_error(network(other).numpy(), network(sample).numpy())
    if not MINIMUM_SENSITIVITY <= sensitivity < float("inf"):
        raise BenchError(
            f"two inputs move the output of {name} by {sensitivity:.1e}; "
            "comparing such outputs would show nothing"
        )


def export_torchvision(architecture: str, shape: tuple[int, ...], path: Path) -> dict[str, Tensor]:
    torch.manual_seed(SEED)
    network = torchvision.models.get_model(architecture, weights=None)
    sample = random_images(shape[0], shape)
    with torch.no_grad():
        calibrate(network, shape)
        check_sensitivity(network, sample, architecture)
    with warnings.catch_warnings():
        # The TorchScript exporter is deprecated, but it wrote most of the files in circulation.
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            network,
            (sample,),
            str(path),
            input_names=["input"],
            output_names=["output"],
            opset_version=OPSET,
            dynamo=False,
        )
    return {"input": sample.numpy()}
