"""The networks that torchvision lacks."""

from collections.abc import Callable

import timm
import torch
import torchvision
from torch import nn
from torchvision.ops import Conv2dNormActivation, SqueezeExcitation

ConvNorm = Conv2dNormActivation


def mobilenet_v1() -> nn.Module:
    widths = [64, 128, 128, 256, 256, *[512] * 6, 1024, 1024]
    layers, inputs = [ConvNorm(3, 32, stride=2, activation_layer=nn.ReLU6)], 32
    for width in widths:
        stride = 2 if width > max(inputs, 64) else 1
        layers.append(ConvNorm(inputs, inputs, 3, stride, groups=inputs, activation_layer=nn.ReLU6))
        layers.append(ConvNorm(inputs, width, 1, activation_layer=nn.ReLU6))
        inputs = width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 1001))


def prelu_layer(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
    """Depthwise if it keeps the channels and has a window."""
    groups = inputs if inputs == outputs and kernel > 1 else 1
    activation = nn.PReLU(outputs)
    nn.init.uniform_(activation.weight, 0.05, 0.5)
    linear = ConvNorm(inputs, outputs, kernel, stride, groups=groups, activation_layer=None)
    return nn.Sequential(linear, activation)


class Bottleneck(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, outputs: int, expansion: int, stride: int) -> None:
        super().__init__()
        wide = inputs * expansion
        self.has_shortcut = stride == 1 and inputs == outputs
        self.body = nn.Sequential(
            prelu_layer(inputs, wide, 1),
            prelu_layer(wide, wide, 3, stride),
            ConvNorm(wide, outputs, 1, activation_layer=None),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.body(x) if self.has_shortcut else self.body(x)


def mobilefacenet() -> nn.Module:
    layers, inputs = [prelu_layer(3, 64, 3, 2), prelu_layer(64, 64, 3)], 64
    groups = [(2, 64, 5, 2), (4, 128, 1, 2), (2, 128, 6, 1), (4, 128, 1, 2), (2, 128, 2, 1)]
    for expansion, width, count, stride in groups:
        for index in range(count):
            layers.append(Bottleneck(inputs, width, expansion, 1 if index else stride))
            inputs = width
    return nn.Sequential(
        *layers,
        prelu_layer(inputs, 512, 1),
        ConvNorm(512, 512, 7, padding=0, groups=512, activation_layer=None),
        ConvNorm(512, 128, 1, activation_layer=None),
        nn.Flatten(),
    )


def leaky_layer(inputs: int, outputs: int, kernel: int) -> nn.Module:
    return nn.Sequential(
        ConvNorm(inputs, outputs, kernel, activation_layer=None), nn.LeakyReLU(0.1)
    )


class MobileNetV3Yolo(nn.Module):  # type: ignore[misc]
    """MobileNetV3-large under a YOLOv3 head, with an output for each of three scales."""

    ANCHORS, FIELDS = 3, 25
    TAPS = ((16, 960), (12, 112), (6, 40))  # The backbone's layer, and its channels.

    def __init__(self) -> None:
        super().__init__()
        self.backbone = torchvision.models.mobilenet_v3_large().features
        # torchvision rounds the squeeze up to a multiple of 8; detectors keep 72 -> 18 -> 72.
        for parent in list(self.backbone.modules()):
            for name, child in parent.named_children():
                if isinstance(child, SqueezeExcitation):
                    wide = child.fc1.in_channels
                    exact = SqueezeExcitation(wide, wide // 4, scale_activation=nn.Hardsigmoid)
                    setattr(parent, name, exact)
        self.necks, self.heads, self.laterals = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        routed = 0
        for (_, channels), width in zip(self.TAPS, (256, 128, 64), strict=True):
            pair = [leaky_layer(width, 2 * width, 3), leaky_layer(2 * width, width, 1)]
            self.necks.append(nn.Sequential(leaky_layer(channels + routed, width, 1), *pair))
            boxes = nn.Conv2d(2 * width, self.ANCHORS * self.FIELDS, 1)
            self.heads.append(nn.Sequential(leaky_layer(width, 2 * width, 3), boxes))
            routed = width // 2
            self.laterals.append(
                nn.Sequential(leaky_layer(width, routed, 1), nn.Upsample(scale_factor=2))
            )

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        maps = [x := layer(x) for layer in self.backbone]
        outputs: list[torch.Tensor] = []
        routed: list[torch.Tensor] = []
        for scale, (tap, _) in enumerate(self.TAPS):
            x = self.necks[scale](torch.cat([*routed, maps[tap]], 1))
            routed = [self.laterals[scale](x)]
            y = self.heads[scale](x).unflatten(1, (self.ANCHORS, self.FIELDS))
            y = y.permute(0, 1, 3, 4, 2)
            parts = [y[..., :2].sigmoid(), y[..., 2:4].exp(), y[..., 4:].sigmoid()]
            outputs.append(torch.cat(parts, -1).flatten(1, 3))
        return tuple(outputs)


BUILDERS: dict[str, Callable[[], nn.Module]] = {
    "mobilefacenet": mobilefacenet,
    "mobilenet_v3_yolo": MobileNetV3Yolo,
    "vit_tiny": lambda: timm.create_model("vit_tiny_patch16_224"),
    "vit_small": lambda: timm.create_model("vit_small_patch16_224"),
}
