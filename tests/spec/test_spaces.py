"""The spaces of T1 specifications. Python itself is the reference."""

import itertools
import json
import math
import random

import pytest


def write_specification(kerntune, values, conditions=()):
    space = {
        "TuningParameters": [{"Name": name, "Values": text} for name, text in values.items()],
        "Conditions": [{"Expression": text} for text in conditions],
    }
    (kerntune.folder / "Spec.JSON").write_text(json.dumps({"ConfigurationSpace": space}))
    return "Spec.JSON"


def describe(kerntune, *space):
    return kerntune("workloads", write_specification(kerntune, *space))


def expression(rng, depth):
    if not depth:
        return rng.choice(["0", "1", "2", "7", "-3", "2.5", "True", "1e1"])
    forms = [f"{{}} {op} {{}}" for op in "+ - * / // % < <= > >= == != and or".split()]
    forms += ["({})", "-({})", "(not {})", "({} if {} else {})", "({}) ** 2", "min({}, {})"]
    forms += ["max([{}, {}])", "abs({})", "int({})", "math.ceil({})", "[{}, {}][-1]"]
    forms += [
        "({} in (1, 2))",
        "({} not in [0])",
        "sum(i * ({}) for i in range(5, 0, -2) if i > 1)",
    ]
    return rng.choice(forms).format(*(expression(rng, rng.randrange(depth)) for _ in range(3)))


def test_expressions_mean_what_they_do_in_python(kerntune):
    rng, right = random.Random(0), {}
    while len(right) < 250:
        text = f"[{expression(rng, 5)}]"
        try:
            right[text] = eval(text, {"math": math})
        except ZeroDivisionError:
            continue
    for text in ("[1, 2] + list(range(32, 97, 32))", "[2**i for i in range(4)]", "['a', \"b c\",]"):
        right[text] = eval(text)
    parameters = describe(kerntune, {f"p{i}": text for i, text in enumerate(right)})["parameters"]
    for (text, values), parameter in zip(right.items(), parameters, strict=True):
        numbers = [int(x) if isinstance(x, bool) else x for x in values]
        rounded = [float(f"{x:.15g}") if isinstance(x, float) else x for x in numbers]
        assert parameter["values"] == rounded, text


def test_legal_configurations_are_counted(kerntune):
    values = {
        "x": "list(range(1, 40))",
        "y": [1, 2, 4, 8],
        "kind": "['a', 'b']",
        "free": "[0, 1, 1]",
    }
    conditions = ["8 <= x * y < 64", "kind == 'a' or x % y == 0"]
    every = itertools.product(range(1, 40), values["y"], "ab", range(2))
    legal = sum(8 <= x * y < 64 and (kind == "a" or x % y == 0) for x, y, kind, _ in every)
    result = describe(kerntune, values, conditions)
    assert (result["configurations"], result["combinations"], result["is_exact"]) == (
        legal,
        624,
        True,
    )


def test_a_huge_space_is_sampled(kerntune):
    result = describe(kerntune, dict.fromkeys("abcdef", "range(100)"), ["a < f"])
    assert not result["is_exact"]
    assert result["configurations"] == pytest.approx(0.495e12, rel=0.01)


@pytest.mark.parametrize(
    ("values", "condition", "message"),
    [
        ("__import__('os')", "1", "the function '__import__' is unknown"),
        ("[1, 2", "1", "the values of 'x': ']' is missing at column 6"),
        ("7", "1", "must be a list of numbers or strings"),
        ("[[1]]", "1", "must be a list of numbers or strings"),
        ("range(10**9)", "1", "past the limit of 1048576 steps"),
        ("range(5000)", "1", "past the limit of 4096 values"),
        ("[9**99]", "1", "too large"),
        ("(" * 99, "1", "nests past the limit of 64"),
        ("[0]", "1" + "+1" * 5000, "chains too many operations"),
        ("[0]", "x < y", "the condition 'x < y': the name 'y' is unknown"),
        ("[0]", "8 % x", "the condition '8 % x': it divides by zero"),
        ("[0]", "x.real", "does not read at column 2"),
    ],
)
def test_a_bad_specification_is_refused(kerntune, values, condition, message):
    assert message in kerntune.error(
        "workloads", write_specification(kerntune, {"x": values}, [condition])
    )
