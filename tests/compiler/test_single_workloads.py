"""An artifact of one workload takes the schedule that was tuned for it."""

import numpy as np
import pytest

from tests.support.command import SETTING, Kerntune

PRODUCT = "B:const f32[20,33]; A:f32[9,20]; y:f32[i:9,j:33]=sum[r:20] B[r,j]*A[i,r]"
LAYER = (
    "A:f32[1,24,9,9]; B:const f32[20,24,3,3]; C:f32[1,20,7,7];"
    "D:f32[i:1,j:20,k:7,l:7]=sum[r:24,s:3,t:3] A[0,r,k+s,l+t]*B[j,r,s,t];"
    "E:f32[i:1,j:20,k:7,l:7]=max(D[0,j,k,l]+C[0,j,k,l],0.0)"
)


def layer(a, b, c):
    windows = np.lib.stride_tricks.sliding_window_view(a, (3, 3), (2, 3))
    return np.maximum(np.einsum("irklst,jrst->ijkl", windows, b) + c, 0)


@pytest.mark.parametrize(
    ("text", "shapes", "reference"),
    [
        (PRODUCT, [(9, 20), (20, 33)], np.matmul),
        (LAYER, [(1, 24, 9, 9), (20, 24, 3, 3), (1, 20, 7, 7)], layer),
    ],
)
def test_it_runs(tmp_path, text, shapes, reference):
    kerntune, rng = Kerntune(tmp_path), np.random.default_rng(0)
    values = {n: rng.standard_normal(shape, "f") for n, shape in zip("ABC", shapes, strict=False)}
    for name, value in values.items():
        np.save(tmp_path / f"{name}.npy", value)

    def check(*names):
        inputs = [f"--input={name}={name}.npy" for name in names]
        kerntune("run", "w.ktm", *inputs, "--output-dir", "out")
        actual = np.load(tmp_path / "out/output_0.npy")
        np.testing.assert_allclose(actual, reference(*values.values()), atol=1e-3)

    command = ["compile", "--workload", text, "-o", "w.ktm", *SETTING]
    assert "add --constant B=FILE.npy" in kerntune.execute(*command).stderr
    check(*values)
    kerntune("tune", "--workload", text, "--trials", 4, *SETTING)
    result = kerntune(*command, "--constant", "B=B.npy", "--require-tuned")
    assert result["schedules"] == {"exact": 1, "similar": 0, "default": 0}
    check(*set(values) - {"B"})
    assert "but the operand has" in kerntune.error(*command, "--constant", "B=A.npy")
    assert "no operand" in kerntune.error(*command, "--constant", "Z=1")
