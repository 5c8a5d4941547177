"""Feeds calibrated PyTorch networks, layer by layer, to the writers in layer_graphs.py."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import torch
import torchvision
from torch import nn
from torch.nn import functional

from bench.models import architectures
from bench.models.layer_graphs import Layer, tensorflow_style, training_step
from bench.models.networks import expected_path
from bench.models.torch_export import SEED, prepare
from bench.support.accuracy import Tensor


def layers_of(module: nn.Module) -> list[Layer]:
    """In order, with the batch norms folded in; a linear layer is a 1x1 convolution."""
    layers: list[Layer] = []
    for child in module.children():
        if isinstance(child, nn.Conv2d):
            convolution = child
        elif isinstance(child, nn.BatchNorm2d):
            fused = nn.utils.fuse_conv_bn_eval(convolution, child)
            weight, bias = fused.weight.detach().numpy(), fused.bias.detach().numpy()
            layers.append(Layer(weight, bias, fused.stride[0], fused.groups, relu6=False))
        elif isinstance(child, nn.Linear):
            weight, bias = child.weight.detach().numpy(), child.bias.detach().numpy()
            layers.append(Layer(weight[:, :, None, None], bias, relu6=False))
        elif isinstance(child, nn.ReLU6):
            layers[-1] = replace(layers[-1], relu6=True)
        else:
            layers += layers_of(child)
    if getattr(module, "use_res_connect", False):
        layers[-1] = replace(layers[-1], shortcut=len(layers))
    return layers


def export_tensorflow_mobilenet(path: Path) -> dict[str, Tensor]:
    torch.manual_seed(SEED)
    network = architectures.mobilenet_v1()
    image = prepare(network, (1, 3, 224, 224), path.stem)
    *layers, classifier = layers_of(network)
    model, samples = tensorflow_style(layers, classifier, image.numpy())
    onnx.save(model, path)
    return samples


def avoid_relu6_kinks(sums: torch.Tensor, bias: Tensor) -> Tensor:
    """Shifts each bias a little, to keep its channel's values away from 0 and 6.

    The gradient of ReLU6 jumps there, so a value within rounding of either has no one right answer.
    """
    shifts = torch.linspace(-0.02, 0.02, 41, dtype=torch.float64)
    values = sums.detach()[0].flatten(1) + torch.from_numpy(bias)[:, None]
    margins = [(((values + shift) - 3).abs() - 3).abs().amin(1) for shift in shifts]
    shifted: Tensor = bias + shifts[torch.stack(margins).argmax(0)].numpy().astype(np.float32)
    return shifted


def export_training_step(path: Path) -> dict[str, Tensor]:
    """Also stores the gradients that autograd gives, in float64."""
    torch.manual_seed(SEED)
    network = torchvision.models.mobilenet_v2(num_classes=10)
    image = prepare(network, (1, 3, 128, 128), path.stem)
    label = functional.one_hot(torch.tensor([3]), 10).float()
    layers = layers_of(network)

    inputs, biases = [image.double()], []
    for index, layer in enumerate(layers):
        x = inputs[-1].mean((2, 3), keepdim=True) if index == len(layers) - 1 else inputs[-1]
        weight = torch.from_numpy(layer.weight).double()
        x = functional.conv2d(x, weight, None, layer.stride, layer.kernel // 2, 1, layer.groups)
        if layer.relu6:
            layers[index] = replace(layer, bias=avoid_relu6_kinks(x, layer.bias))
        biases.append(torch.from_numpy(layers[index].bias).double().requires_grad_())
        x = x + biases[-1][:, None, None]
        x = functional.relu6(x) if layer.relu6 else x
        inputs.append(x + inputs[-layer.shortcut] if layer.shortcut else x)
    loss = functional.cross_entropy(inputs[-1].flatten(1), label.double())
    gradients = torch.autograd.grad(loss, biases)
    np.savez(expected_path(path), *(gradient.numpy() for gradient in gradients))

    model, samples = training_step(layers[:-1], layers[-1], image.numpy(), label.numpy())
    onnx.save(model, path)
    return samples
