"""Networks with random weights that are exported whole: with their tails, and at any width."""

import warnings
from pathlib import Path
from typing import Any

import torch
import torchvision
from torch import nn

from bench.models.architectures import CspYolo
from bench.models.torch_export import OPSET, SEED, calibrate, random_images
from bench.support.accuracy import Tensor

MOST_BOXES, IMAGE_SIZE, LINE_HEIGHT = 100, 320, 32


class Detector(nn.Module):  # type: ignore[misc]
    """Gives the boxes, scores and classes that pass a threshold and non-maximum suppression."""

    def __init__(self) -> None:
        super().__init__()
        self.network = CspYolo()

    def forward(self, image: torch.Tensor, threshold: torch.Tensor) -> tuple[torch.Tensor, ...]:
        rows = torch.cat([x.reshape(85, -1) for x in self.network(image)], 1).T
        centres, sizes = rows[:, :2] * IMAGE_SIZE, rows[:, 2:4] * IMAGE_SIZE / 8
        scores, classes = (rows[:, 4:5] * rows[:, 5:]).max(1)
        passes = scores > threshold
        boxes = torch.cat([centres - sizes, centres + sizes], 1)[passes]
        scores, classes = scores[passes], classes[passes]
        apart = boxes + classes[:, None].float() * 2 * IMAGE_SIZE
        kept = torchvision.ops.nms(apart, scores, 0.45)[:MOST_BOXES]
        return boxes[kept], scores[kept], classes[kept]


class Recogniser(nn.Module):  # type: ignore[misc]
    """Convolutions that flatten a line of text, and two bidirectional LSTMs along it."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        widths = (1, 32, 64, 128, 128, 256)
        for number in range(5):
            layers += [
                nn.Conv2d(widths[number], widths[number + 1], 3, padding=1),
                nn.BatchNorm2d(widths[number + 1]),
                nn.ReLU(),
                nn.MaxPool2d((2, 2 if number < 2 else 1)),
            ]
        self.network = nn.Sequential(*layers)
        self.lstm, self.classes = nn.LSTM(256, 256, 2, bidirectional=True), nn.Linear(512, 97)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.classes(self.lstm(self.network(image)[:, :, 0].permute(2, 0, 1))[0])


def write(network: Any, inputs: dict[str, torch.Tensor], path: Path, **options: Any) -> None:
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        calibrate(network.network, tuple(inputs["image"].shape))
        samples = tuple(inputs.values())
        options |= {"input_names": list(inputs), "opset_version": OPSET, "dynamo": False}
        torch.onnx.export(network.eval(), samples, str(path), **options)


def export_detector(path: Path) -> Tensor:
    torch.manual_seed(SEED)
    image = random_images(1, (1, 3, IMAGE_SIZE, IMAGE_SIZE))
    write(Detector(), {"image": image, "threshold": torch.tensor(0.3)}, path)
    sample: Tensor = image.numpy()
    return sample


def export_recogniser(path: Path) -> None:
    torch.manual_seed(SEED)
    image = torch.randn(1, 1, LINE_HEIGHT, 128)
    write(Recogniser(), {"image": image}, path, dynamic_axes={"image": {3: "width"}})
