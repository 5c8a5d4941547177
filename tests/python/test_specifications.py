"""Tuning a kernel from a dict and arrays."""

import numpy as np
import pytest

from tests.support.kernels import SCALE, specification


def test_a_dict_and_arrays(package, tmp_path):
    source = SCALE.replace("factor * x[i]", "factor * x[i] + (STEP != 8)")
    kernel = specification({"STEP": range(6, 9)}, KernelSource=source, Arguments=[], ProblemSize=[])
    x = np.arange(600, dtype=">f4").reshape(20, 30).T
    arguments = {"y": np.zeros(600, "f"), "x": x, "factor": np.float32(2), "n": np.int32(600)}
    options = {"arguments": arguments, "db": tmp_path / "log.db"}
    with pytest.warns(package.KerntuneWarning, match="failed"):
        result = package.tune(kernel, references={"y": 2 * x}, **options)
    assert (result["failed"], result["best"]["parameters"]) == (2, {"STEP": 8})
    assert package.configuration(kernel, require_tuned=True, **options) == {"STEP": 8}
    assert package.compile(kernel, **options).artifact.endswith(b"\n#define STEP 8\n")
    with pytest.warns(package.KerntuneWarning, match="scale 30x40 has not been tuned"):
        assert package.configuration(kernel, problem_size=(30, 40), **options) == {"STEP": 8}
    with pytest.raises(package.InvalidError, match="'n' must be a NumPy array"):
        package.tune(kernel, arguments={"n": 600})
    with pytest.raises(package.InvalidError, match="convert it to float"):
        package.tune(kernel, references={"y": np.zeros(600)}, **options)


def test_arrays_must_suit_the_declared_arguments(package, tmp_path):
    kernel, log = specification({"STEP": [4]}, KernelSource=SCALE), tmp_path / "log.db"
    for x, words in (np.ones(1000), "'x' is double; convert"), (np.ones(9, "f"), "has 36 bytes"):
        with pytest.raises(package.InvalidError, match=words):
            package.tune(kernel, arguments={"x": x}, db=log)
