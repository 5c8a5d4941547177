"""Small versions of the networks of `./dev bench networks`, on the CPU and on OpenCL."""

from dataclasses import replace

import numpy as np
import pytest
from models import assert_close
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

from bench.models.layer_graphs import Layer, tensorflow_style, training_step


def filters(g, *shape):
    return g.values(*shape) * np.float32(np.sqrt(2 / np.prod(shape[1:])))


def conv(g, x, inputs, outputs, kernel=1, stride=1, groups=1):
    """With a batch normalisation, as an exporter that folds nothing leaves it."""
    window = {"strides": [stride] * 2, "pads": [kernel // 2] * 4, "group": groups}
    y = g("Conv", x, filters(g, outputs, inputs // groups, kernel, kernel), **window)
    scale, variance = g.rng.uniform(0.7, 1.3, (2, outputs))
    return g("BatchNormalization", y, scale, *g.values(2, outputs) / 4, variance)


def layer(g, inputs, outputs, kernel=1, groups=1, **options):
    weight = filters(g, outputs, inputs // groups, kernel, kernel)
    return Layer(weight, g.values(outputs), groups=groups, **options)


def test_a_residual_classifier(each_compiler, g):
    x = g("Relu", conv(g, g.random(1, 3, 22, 22), 3, 16, 7, 2))
    x = g("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    y = conv(g, g("Relu", conv(g, x, 16, 24, 3, 2)), 24, 24, 3)
    x = g("Relu", g("Add", y, conv(g, x, 16, 24, 1, 2)))
    g.case(
        "Gemm", g("Flatten", g("GlobalAveragePool", x)), g.values(10, 24), g.values(10), transB=1
    )
    each_compiler.check(g)


def test_a_face_network_ends_in_a_global_depthwise_layer(each_compiler, g):
    x = g("PRelu", conv(g, g.random(1, 3, 14, 14), 3, 20, 3, 2), g.values(20, 1, 1))
    y = g("PRelu", conv(g, x, 20, 20, 3, groups=20), g.values(20, 1, 1))
    x = g("Conv", g("Add", x, conv(g, y, 20, 20)), filters(g, 20, 1, 7, 7), group=20)
    g.case("Flatten", conv(g, x, 20, 12))
    each_compiler.check(g)


def detector(g):
    fine = g("HardSwish", conv(g, g.random(1, 3, 6, 6), 3, 72, 3))
    squeezed = g("Conv", g("GlobalAveragePool", fine), filters(g, 18, 72, 1, 1), g.values(18))
    gate = g("Conv", g("Relu", squeezed), filters(g, 72, 18, 1, 1), g.values(72))
    fine = g("Mul", g("HardSigmoid", gate), fine)
    coarse = g("LeakyRelu", conv(g, fine, 72, 8, 3, 2), alpha=0.1)
    x = g("Concat", g("Resize", coarse, None, [1.0, 1, 2, 2]), fine, axis=1)
    x = g("Transpose", g("Reshape", conv(g, x, 80, 21), [1, 3, 7, 6, 6]), perm=[0, 1, 3, 4, 2])
    centres, sizes, scores = g.outputs(3, "Split", x, [2, 2, 3], axis=-1)
    boxes = g("Concat", g("Sigmoid", centres), g("Exp", sizes), g("Sigmoid", scores), axis=-1)
    g.case("Reshape", boxes, [1, -1, 7])
    return g


def test_a_detector_with_squeeze_and_excitation(each_compiler, g):
    each_compiler.check(detector(g))


@pytest.mark.parametrize("level", ["-O0", "-O1", "-O2"])
def test_the_detector_at_the_lower_levels(compiler, g, level):
    compiler.check(detector(g), None, level)


def test_shuffled_and_densely_joined_channels(each_compiler, g):
    x = conv(g, g.random(1, 3, 5, 7), 3, 20)
    for _ in range(2):
        kept, changed = g.outputs(2, "Split", x, axis=1, num_outputs=2)
        x = g("Concat", kept, g("Relu", conv(g, changed, 10, 10, 3, groups=10)), axis=1)
        x = g("Transpose", g("Reshape", x, [1, 2, 10, 5, 7]), perm=[0, 2, 1, 3, 4])
        x = g("Reshape", x, [1, 20, 5, 7])
    x = g("Concat", x, conv(g, g("Relu", x), 20, 6, 3), axis=1)
    g.case("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2])
    each_compiler.check(g)


def test_a_causal_transformer_with_a_padding_mask(each_compiler, g):
    tokens, mask = g.integers(0, 50, 1, 7), g.given([[1] * 5 + [0] * 2], np.int64)
    x = g("Add", g("Gather", g.values(50, 24), tokens), g.values(7, 24))
    y = g("LayerNormalization", x, g.values(24), g.values(24))
    parts = g.outputs(3, "Split", g("MatMul", y, filters(g, 72, 24).T), axis=2, num_outputs=3)
    heads = g("Concat", g("Shape", tokens), [3, -1], axis=0)
    query, key, value = (
        g("Transpose", g("Reshape", part, heads), perm=order)
        for part, order in zip(parts, ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]), strict=True)
    )
    seen = g("And", g("Cast", mask, to=TensorProto.BOOL), np.tri(7, dtype=bool))
    scores = g("Where", seen, g("Div", g("MatMul", query, key), 8**0.5), -np.inf)
    y = g("Transpose", g("MatMul", g("Softmax", scores), value), perm=[0, 2, 1, 3])
    x = g("Add", x, g("MatMul", g("Reshape", y, [1, 7, 24]), filters(g, 24, 24)))
    g.case("Gelu", g("Add", g("MatMul", x, filters(g, 40, 24).T), g.values(40)))
    each_compiler.check(g)


def test_a_converted_tensorflow_network_keeps_no_transpose(each_compiler, g):
    layers = [layer(g, 3, 8, 3, stride=2), layer(g, 8, 8, 3, 8, stride=2), layer(g, 8, 20)]
    model, samples = tensorflow_style(layers, layer(g, 20, 5, relu6=False), g.values(1, 3, 12, 12))
    kernels = each_compiler.workloads(model)
    # Three layers, the pool and the classifier; then the softmax's four steps.
    assert all("=sum[" in text for text in kernels[:5])
    assert len(kernels) <= 9
    each_compiler.compile(model)
    assert_close(each_compiler.run(samples)[0], ReferenceEvaluator(model).run(None, samples)[0])


def loss_of(layers, image, label):
    """The network of `training_step`, in float64."""
    inputs = [image[0].astype(np.float64)]
    for each in layers:
        x = inputs[-1].mean((1, 2), keepdims=True) if each is layers[-1] else inputs[-1]
        x = np.pad(x, [(0, 0), *[(each.kernel // 2,) * 2] * 2])
        x = np.lib.stride_tricks.sliding_window_view(x, (each.kernel,) * 2, (1, 2))
        x = x[:, :: each.stride, :: each.stride]
        w = each.weight.reshape(each.groups, -1, *each.weight.shape[1:])
        x = np.einsum("gcyxij,gkcij->gkyx", x.reshape(each.groups, -1, *x.shape[1:]), w)
        x = x.reshape(-1, *x.shape[2:]) + each.bias[:, None, None]
        x = x.clip(0, 6) if each.relu6 else x
        inputs.append(x + inputs[-each.shortcut] if each.shortcut else x)
    return np.log(np.exp(x).sum()) - x.ravel() @ label[0]


def test_a_training_step_gives_the_slopes_of_the_loss(each_compiler, g):
    layers = [layer(g, 3, 6, 3), layer(g, 6, 6, 3, 6, stride=2), layer(g, 6, 18)]
    layers += [layer(g, 18, 6, relu6=False, shortcut=2), layer(g, 6, 10, relu6=False)]
    image, label = 3 * g.values(1, 3, 8, 8), np.eye(10, dtype=np.float32)[3:4]
    model, samples = training_step(layers[:-1], layers[-1], image, label)
    each_compiler.compile(model)
    loss, step = loss_of(layers, image, label), 1e-7
    for index, gradient in enumerate(each_compiler.run(samples)):
        slopes = []
        for nudge in step * np.eye(len(layers[index].bias)):
            nudged = replace(layers[index], bias=layers[index].bias + nudge)
            moved = loss_of([*layers[:index], nudged, *layers[index + 1 :]], image, label)
            slopes.append((moved - loss) / step)
        assert_close(gradient, np.array(slopes), f"layer {index}")
    assert index == len(layers) - 1
