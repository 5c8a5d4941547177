"""Quantised tensors for a test's graph, and their arithmetic in NumPy."""

from dataclasses import dataclass

import numpy as np

U8, I8 = np.uint8, np.int8


@dataclass
class Quantised:
    """`name` is in the graph, or is the array itself if that is a constant."""

    name: object
    values: np.ndarray
    scale: np.ndarray
    zero: np.ndarray
    axis: int = 0

    @property
    def operands(self):
        return self.name, self.scale, self.zero

    def spread(self, parameter):
        ones = self.values.ndim - self.axis - 1 if parameter.ndim else 0
        return parameter.reshape(parameter.shape + (1,) * ones)

    @property
    def steps(self):
        return self.values.astype(np.int64) - self.spread(self.zero)

    @property
    def real(self):
        return self.steps.astype(np.float32) * self.spread(self.scale)

    def dequantised(self, g):
        return g("DequantizeLinear", *self.operands, axis=self.axis)


def whole_range(g, dtype, *shape):
    """A third of the elements are the extremes."""
    limits = np.iinfo(dtype)
    values = g.rng.integers(limits.min, limits.max + 1, shape)
    extremes = g.rng.choice([limits.min, limits.max], shape)
    return np.where(g.rng.random(shape) < 1 / 3, extremes, values).astype(dtype)


def activation(g, dtype, *shape, zero=None, scale=0.02):
    values = whole_range(g, dtype, *shape)
    zero = whole_range(g, dtype) if zero is None else np.array(zero, dtype)
    return Quantised(g.input(values), values, np.array(scale, np.float32), zero)


def weights(g, dtype, *shape, axis=None, symmetric=False):
    values, each = whole_range(g, dtype, *shape), () if axis is None else (shape[axis],)
    middle = np.full(each, 128 if dtype == U8 else 0, dtype)
    zero = middle if symmetric else whole_range(g, dtype, *each)
    scale = np.asarray(g.rng.uniform(0.004, 0.01, each), np.float32)
    return Quantised(values, values, scale, zero, axis or 0)


def saturate(steps, zero):
    limits = np.iinfo(zero.dtype)
    return np.clip(np.rint(steps) + int(zero), limits.min, limits.max).astype(zero.dtype)


def parameters_for(real, dtype):
    """A scale and a zero point under which a few of the values saturate."""
    low, high = min(np.quantile(real, 0.02), 0), max(np.quantile(real, 0.98), 1e-3)
    scale = np.array((high - low) / 255, np.float32)
    return scale, np.array(np.iinfo(dtype).min + round(-low / scale), dtype)


def requantised(sums, product_scale, dtype):
    """The scale and zero point of the result, and its values."""
    scale, zero = parameters_for(sums * product_scale, dtype)
    return scale, zero, saturate(sums.astype(np.float32) * (product_scale / scale), zero)


def convolve(x, w, pads=None, strides=None, dilations=None, group=1):
    rank = x.ndim - 2
    pads, strides, dilations = (
        pads or [0] * 2 * rank,
        strides or [1] * rank,
        dilations or [1] * rank,
    )
    x = np.pad(x, [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)])
    spans = [(taps - 1) * d + 1 for taps, d in zip(w.shape[2:], dilations, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(x, spans, tuple(range(2, x.ndim)))
    windows = windows[(..., *(slice(None, None, step) for step in [*strides, *dilations]))]
    summed = [1, *range(x.ndim, windows.ndim)], range(1, w.ndim)
    parts = zip(np.split(windows, group, 1), np.split(w, group), strict=True)
    return np.moveaxis(np.concatenate([np.tensordot(a, b, summed) for a, b in parts], -1), -1, 1)
