"""The networks, over either kind of layers. Batch norms are folded, for PyTorch too."""

from typing import Any

from bench.gpu_check.layers import Runner, Writer

Layers = Writer | Runner

CLASSES = 1000
VOCABULARY, TOKENS, WIDTH, HEADS = 30522, 384, 768, 12
BRANCH_GAIN = 0.5  # Keeps a chain of residuals within float16's range.

# Expansion, channels, blocks, stride.
INVERTED_RESIDUALS = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


def resnet(net: Layers, x: Any, blocks: tuple[int, ...], has_bottlenecks: bool) -> Any:
    x, channels = net.pool(net.relu(net.conv(x, 3, 64, 7, 2))), 64
    for stage, count in enumerate(blocks):
        width = 64 << stage
        outputs = 4 * width if has_bottlenecks else width
        for block in range(count):
            stride = 2 if stage and not block else 1
            y: Any = net.relu(net.conv(x, channels, width, 1)) if has_bottlenecks else x
            y = net.relu(net.conv(y, width if has_bottlenecks else channels, width, 3, stride))
            y = net.conv(y, width, outputs, 1 if has_bottlenecks else 3, gain=BRANCH_GAIN)
            skipped: Any = x if channels == outputs else net.conv(x, channels, outputs, 1, stride)
            x, channels = net.relu(net.add(y, skipped)), outputs
    return net.classify(x, channels, CLASSES)


def resnet18(net: Layers, x: Any) -> Any:
    return resnet(net, x, (2, 2, 2, 2), has_bottlenecks=False)


def resnet50(net: Layers, x: Any) -> Any:
    return resnet(net, x, (3, 4, 6, 3), has_bottlenecks=True)


def mobilenet_v2(net: Layers, x: Any) -> Any:
    x, channels = net.relu6(net.conv(x, 3, 32, 3, 2)), 32
    for expansion, outputs, count, stride in INVERTED_RESIDUALS:
        for block in range(count):
            wide = expansion * channels
            y: Any = net.relu6(net.conv(x, channels, wide, 1)) if expansion > 1 else x
            y = net.relu6(net.conv(y, wide, wide, 3, 1 if block else stride, groups=wide))
            y = net.conv(y, wide, outputs, 1, gain=BRANCH_GAIN if block else 1)
            x, channels = net.add(y, x) if block else y, outputs
    return net.classify(net.relu6(net.conv(x, channels, 1280, 1)), 1280, CLASSES)


def bert_base(net: Layers, tokens: Any) -> Any:
    x: Any = net.embed(tokens, VOCABULARY, TOKENS, WIDTH)
    x, depth = net.normalize(x, WIDTH), WIDTH // HEADS
    for _ in range(12):
        factors: list[Any] = [net.linear(x, WIDTH, WIDTH) for _ in range(3)]
        queries, keys, values = factors = [net.by_heads(one, HEADS, depth) for one in factors]
        y: Any = net.attend(queries, keys, values, HEADS, depth)
        y = net.linear(y, WIDTH, WIDTH, BRANCH_GAIN)
        y = net.add(y, x)
        x = net.normalize(y, WIDTH)
        y = net.linear(x, WIDTH, 4 * WIDTH)
        y = net.gelu(y)
        y = net.linear(y, 4 * WIDTH, WIDTH, BRANCH_GAIN)
        y = net.add(y, x)
        x = net.normalize(y, WIDTH)
    return x
