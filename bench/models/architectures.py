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


def silu_layer(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Module:
    return ConvNorm(inputs, outputs, kernel, stride, activation_layer=nn.SiLU)


class CrossStage(nn.Module):  # type: ignore[misc]
    """Half of the channels pass through bottlenecks, and half around them."""

    def __init__(self, inputs: int, outputs: int, depth: int, has_shortcuts: bool) -> None:
        super().__init__()
        half = outputs // 2
        self.has_shortcuts = has_shortcuts
        self.through, self.around = silu_layer(inputs, half), silu_layer(inputs, half)
        self.bottlenecks = nn.ModuleList(
            nn.Sequential(silu_layer(half, half), silu_layer(half, half, 3)) for _ in range(depth)
        )
        self.join = silu_layer(outputs, outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.through(x)
        for bottleneck in self.bottlenecks:
            y = y + bottleneck(y) if self.has_shortcuts else bottleneck(y)
        return self.join(torch.cat([y, self.around(x)], 1))


class CspYolo(nn.Module):  # type: ignore[misc]
    """A cross-stage backbone, pyramid pooling and a neck that runs down and up, at the widths of a
    nano-sized YOLO; an output for each of three scales."""

    WIDTHS, DEPTHS, FIELDS = (16, 32, 64, 128, 256), (1, 2, 3, 1), 255

    def __init__(self) -> None:
        super().__init__()
        self.stem = silu_layer(3, self.WIDTHS[0], 3, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(silu_layer(width // 2, width, 3, 2), CrossStage(width, width, n, True))
            for width, n in zip(self.WIDTHS[1:], self.DEPTHS, strict=True)
        )
        self.squeeze, self.pooled = silu_layer(256, 128), silu_layer(512, 256)
        self.laterals = nn.ModuleList(silu_layer(2 * width, width) for width in (128, 64))
        self.ups = nn.ModuleList(CrossStage(2 * width, width, 1, False) for width in (128, 64))
        self.strides = nn.ModuleList(silu_layer(width, width, 3, 2) for width in (64, 128))
        self.downs = nn.ModuleList(CrossStage(width, width, 1, False) for width in (128, 256))
        self.heads = nn.ModuleList(nn.Conv2d(width, self.FIELDS, 1) for width in (64, 128, 256))

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        x = self.stem(x)
        maps = [x := stage(x) for stage in self.stages]
        pools = [self.squeeze(maps.pop())]
        for _ in range(3):
            pools.append(nn.functional.max_pool2d(pools[-1], 5, 1, 2))
        x, routed = self.pooled(torch.cat(pools, 1)), []
        for lateral, up in zip(self.laterals, self.ups, strict=True):
            routed.append(lateral(x))
            doubled = nn.functional.interpolate(routed[-1], scale_factor=2)
            x = up(torch.cat([doubled, maps.pop()], 1))
        scales = [x]
        for stride, down in zip(self.strides, self.downs, strict=True):
            scales.append(down(torch.cat([stride(scales[-1]), routed.pop()], 1)))
        return tuple(head(y).sigmoid() for head, y in zip(self.heads, scales, strict=True))


BUILDERS: dict[str, Callable[[], nn.Module]] = {
    "csp_yolo": CspYolo,
    "mobilefacenet": mobilefacenet,
    "mobilenet_v3_yolo": MobileNetV3Yolo,
    "vit_tiny": lambda: timm.create_model("vit_tiny_patch16_224"),
    "vit_small": lambda: timm.create_model("vit_small_patch16_224"),
}
