"""Fourier transforms and windows against NumPy's, and the random operators."""

import numpy as np
from models import Graph
from onnx import TensorProto


def as_parts(z):
    return np.stack([z.real, z.imag], -1)


def test_transforms(compiler, g):
    real, both = g.random(2, 15, 3, 1), g.random(2, 9, 2)
    x, z = g.samples[real][..., 0], g.samples[both] @ [1, 1j]
    g.expect(g("DFT", real, None, 1), as_parts(np.fft.fft(x, axis=1)))
    g.expect(g("DFT", real, 20, 1, onesided=1), as_parts(np.fft.rfft(x, 20, axis=1)))
    g.expect(g("DFT", both, 6, inverse=1), as_parts(np.fft.ifft(z, 6)))
    for length in (16, 17):
        g.expect(g("DFT", both, length, inverse=1, onesided=1), np.fft.irfft(z, length)[..., None])
    long = g.random(1, 3001, 1)
    g.expect(g("DFT", long), as_parts(np.fft.fft(g.samples[long][..., 0])))
    g.expect(g("HannWindow", 9, periodic=0), np.hanning(9))
    g.expect(g("BlackmanWindow", 8), np.blackman(9)[:8])
    g.case("HammingWindow", 10)
    frames = np.lib.stride_tricks.sliding_window_view(g.samples[long][..., 0], 400, 1)[:, ::160]
    g.expect(
        g("STFT", long, 160, g("HannWindow", 400)),
        as_parts(np.fft.rfft(frames * np.hanning(401)[:400])),
    )
    g.expect(
        g("STFT", both, 3, None, 4, onesided=0),
        as_parts(np.fft.fft([z[:, :4], z[:, 3:7]]).swapaxes(0, 1)),
    )
    g.noise = 1e-7
    compiler.check(g)


def test_random_values_follow_their_distributions(each_compiler):
    g, count = Graph(), 40000
    like = g.given(np.full(count, 0.3))
    each_compiler.compile(
        g.model(
            g("RandomUniform", shape=[count], low=-1.0, high=3.0, seed=7.0),
            g("RandomUniformLike", like, low=-1.0, high=3.0, seed=7.0),
            g("RandomNormal", shape=[2, count // 2], mean=2.0, scale=3.0),
            g("RandomNormalLike", like, mean=2.0, scale=3.0),
            g("Bernoulli", like, dtype=TensorProto.INT32),
            g("Multinomial", g.given(np.log([[2, 5, 3]])), sample_size=count),
        )
    )
    uniform, same_seed, normal, other, coins, classes = each_compiler.run(g.samples)
    np.testing.assert_array_equal(uniform, same_seed)
    assert uniform.min() >= -1 and uniform.max() < 3
    np.testing.assert_allclose(np.histogram(uniform, 8, (-1, 3))[0], count / 8, 0.06)
    np.testing.assert_allclose(np.quantile(normal, [0.0228, 0.5, 0.8413]), [-4, 2, 5], atol=0.15)
    for a, b in ((uniform[1:], uniform[:-1]), (normal.ravel(), other), (other[1:], other[:-1])):
        assert abs(np.corrcoef(a, b)[0, 1]) < 0.02
    assert abs(coins.mean() - 0.3) < 0.01
    np.testing.assert_allclose(np.bincount(classes[0]) / count, [0.2, 0.5, 0.3], atol=0.01)
