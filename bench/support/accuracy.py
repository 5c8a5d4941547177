"""How far one tensor is from another, and how far it may be."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Tensor = NDArray[Any]

TOLERANCE = 1e-4
QUANTISED_TOLERANCE = 0.02


def quantised_limit(peers_distance: float) -> float:
    """From ONNX Runtime without optimisations, given how far it moves itself with them."""
    return max(QUANTISED_TOLERANCE, 2 * peers_distance)


def relative_error(actual: Tensor, expected: Tensor) -> float:
    """The relative L2 error; infinite for a wrong shape or a NaN, so that no limit admits them."""
    if actual.shape != expected.shape:
        return math.inf
    reference = expected.astype(np.float64)
    distance = float(np.linalg.norm(actual.astype(np.float64) - reference))
    error = distance / (float(np.linalg.norm(reference)) or 1.0)
    return math.inf if math.isnan(error) else error


def worst_error(actual: Sequence[Tensor], expected: Sequence[Tensor]) -> float:
    """The largest relative L2 error among a model's outputs."""
    if len(actual) != len(expected):
        return math.inf
    return max(relative_error(*pair) for pair in zip(actual, expected, strict=True))
