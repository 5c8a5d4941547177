"""Tuning a C kernel from its specification, and looking its configuration up."""

import json
import re
import signal

import numpy as np
import pytest

from tests.support.command import WORKER, runner, wait_until
from tests.support.kernels import SCALE, outcomes, scalar, specification, vector, write_kernel

STEPS = {"STEP": [1, 8, 64]}
FAULTY = """
#include <stdio.h>
void scale(float *y, const float *x, float factor, int n) {
  for (int i = 0; i < n - (KIND == 1); i++) y[i] = factor * x[i];
  if (KIND == 2) *(volatile int *)0 = 0;
  while (KIND == 3) y[0] = *(volatile float *)y;
  if (KIND == 4) y[n] = 0;
  if (KIND == 5) puts("it may print");
  if (KIND == 6) y[7] = __builtin_nanf("");
#if KIND == 7
#error unfinished
#endif
}
"""


def header(kerntune, *options):
    done = kerntune.execute("compile", "spec.json", "-o", "tuned.h", *options)
    found = re.findall(r"#define (\w+) (.*)", (kerntune.folder / "tuned.h").read_text())
    return dict(found), done.stderr.splitlines()


def test_failures_are_logged_and_the_run_goes_on(kerntune):
    result = kerntune("tune", write_kernel(kerntune.folder, FAULTY, {"KIND": "range(8)"}))
    assert (result["trials"], result["failed"], result["converged"]) == (8, 6, True)
    assert result["best"]["parameters"]["KIND"] in (0, 5)
    found = outcomes(kerntune.trials(), "KIND")
    right = "ok wrong crashed timed-out wrong ok wrong build-failed"
    assert [found[kind][0] for kind in range(8)] == right.split()
    assert "element 999 of 'y' is 0" in found[1][1] and "past the end of 'y'" in found[4][1]
    assert "kernel.txt:11:2: error: #error unfinished" in found[7][1]
    assert kerntune("tune", "spec.json")["trials"] == 0
    assert kerntune("db", "check")["problems"] == []
    assert kerntune("report", "spec.json", "-o", "r.html")["all_trials"] == 8
    assert "past the end of &#39;y&#39;" in (kerntune.folder / "r.html").read_text()


def test_lookup_falls_back_with_one_warning(kerntune):
    slow = SCALE.replace("{", "{ for (volatile int k = 0; k < (STEP != n / 125) * 999999;) k++;", 1)
    write_kernel(kerntune.folder, slow, STEPS)
    values, (warning,) = header(kerntune)
    assert values == {"STEP": "1"} and "default configuration; tune with: kerntune tune" in warning
    kerntune("tune", "spec.json"), kerntune("tune", "spec.json", "--problem-size", 8000)
    assert header(kerntune, "--require-tuned") == ({"STEP": "8"}, [])
    for options, step, words in (
        (["--problem-size", 1100], "8", "the best of scale 1000 on [that device]"),
        (["--problem-size", 6000], "64", "the best of scale 8000"),
        (["--target", "rk3399"], "8", "the best of scale 1000 on [llvm"),
    ):
        values, (warning,) = header(kerntune, *options)
        assert values == {"STEP": step} and words in warning
        refusal = kerntune.error("compile", "spec.json", "-o", "t.h", "--require-tuned", *options)
        assert words in refusal and not (kerntune.folder / "t.h").exists()
    assert [w["label"] for w in kerntune("db", "list")["workloads"]] == ["scale 1000", "scale 8000"]
    kerntune("db", "prune")

    (kerntune.folder / "kernel.txt").write_text(slow, newline="\r\n")
    assert header(kerntune) == ({"STEP": "8"}, [])
    (kerntune.folder / "kernel.txt").write_text(slow + "int other;")
    values, (warning,) = header(kerntune)
    assert values == {"STEP": "1"} and "have changed since it was tuned" in warning
    done = kerntune.execute("tune", "spec.json", "--trials", 2, "-v", "--json")
    assert "starts from" in done.stderr
    assert json.loads(done.stdout)["best"]["parameters"]["STEP"] == 8
    assert "kernel's source" in kerntune.error("compile", "spec.json", "-o", "kernel.txt")


def test_shards_and_runners_add_up(kerntune):
    write_kernel(kerntune.folder, SCALE, {"STEP": "range(1, 9)"}, ["STEP != 5"])
    trials = 0
    for shard in (0, 1):
        options = ["--db", f"{shard}.db", "--shard", f"{shard}/2", "--runner", runner(WORKER)]
        trials += kerntune("tune", "spec.json", *options)["trials"]
    kerntune("db", "merge", "0.db", "1.db")
    assert trials == 8 and set(outcomes(kerntune.trials(), "STEP")) == {1, 2, 3, 4, 6, 7, 8}
    assert kerntune("tune", "spec.json")["trials"] == 0


def test_included_files_are_part_of_the_source(kerntune):
    (kerntune.folder / "more").mkdir()
    once = kerntune.folder / "more/once.h"
    once.write_text('#pragma once\n#include "once.h"\n' + SCALE)
    source = '#include "once.h"\n/*\n#include "spec.json"\n*/\n # include "more/once.h"\n'
    source += '#ifndef KERNTUNE_TUNING\n#include "tuned.h"\n#endif\n'
    write_kernel(kerntune.folder, source, {"STEP": [4]}, CompilerOptions=["-O1 -I more"])
    assert kerntune("tune", "spec.json")["failed"] == 0
    assert header(kerntune) == header(kerntune) == ({"STEP": "4"}, [])
    once.write_text(once.read_text() + "int other;")
    assert "have changed" in header(kerntune)[1][0]


def test_references_decide_even_against_the_default(kerntune):
    source = "void scale(double *y, const short *x, long n) { while (n--) y[n] += x[n] + ERROR; }"
    (np.arange(1000) % 7 + 2.0).tofile(kerntune.folder / "right")
    arguments = [
        vector("y", "ReadWrite", Type="double", FillValue=2),
        vector("x", "ReadOnly", "Generator", Type="int16", DataSource="i % 7"),
        scalar("n", "int64", 1000),
    ]
    for method, threshold, sound in (
        (None, None, [0]),
        ("SideBySideComparison", 0.01, [0, 1e-6, 0.001]),
        ("SideBySideRelativeComparison", 1e-4, [0, 1e-6]),
        ("AbsoluteDifference", 0.01, [0, 1e-6]),
    ):
        reference = {"TargetName": "y", "FillType": "BinaryRaw", "DataSource": "right"}
        if method:
            reference |= {"ValidationMethod": method, "ValidationThreshold": threshold}
        kernel = {"Arguments": arguments, "ReferenceArguments": [reference]}
        write_kernel(kerntune.folder, source, {"ERROR": [0.5, 0.001, 1e-6, 0]}, **kernel)
        done = kerntune.execute("tune", "spec.json", "--db", f"{method}.db")
        assert "warning: the default configuration" in done.stderr
        found = outcomes(kerntune.trials("--db", f"{method}.db"), "ERROR")
        assert sorted(value for value in found if found[value][0] == "ok") == sound


def test_a_huge_space_in_which_little_is_legal(kerntune):
    values = {f"p{i}": "range(1, 101)" for i in range(6)} | {"STEP": "range(1, 2000)"}
    conditions = ["p0 == p1 + 7", "p2 * p3 == 96", "p4 + p5 == 150", "STEP % 37 == 0"]
    write_kernel(kerntune.folder, SCALE, values, conditions, CompilerOptions=["-O0"])
    assert kerntune("tune", "spec.json", "--trials", 13)["trials"] == 13
    tried = [json.loads(text) for text in {t["schedule"] for t in kerntune.trials()}]
    assert len(tried) == 13 and all(eval(text, {}, x) for text in conditions for x in tried)


def test_an_interrupted_run_keeps_its_trials(kerntune):
    write_kernel(kerntune.folder, SCALE, {"STEP": "range(1, 4000)"})
    with kerntune.start("tune", "spec.json", "--json") as process:
        wait_until(lambda: (kerntune.folder / "kerntune.db").exists() and kerntune.trials())
        process.send_signal(signal.SIGINT)
        result = json.loads(process.communicate()[0])
    assert process.returncode == 130 and result["interrupted"]
    assert result["trials"] == sum(not t["confirmed"] for t in kerntune.trials())


@pytest.mark.parametrize(
    ("values", "kernel", "message"),
    [
        (STEPS, {"Language": "Vulkan"}, "use C, CUDA or OpenCL"),
        (STEPS, {"KernelFile": "absent.c"}, "absent.c, does not exist"),
        (STEPS, {"KernelName": "a();b"}, "give the name of the kernel's function"),
        (STEPS, {"KernelName": "other"}, 'the default configuration, {"STEP":1}, failed'),
        (STEPS, {"Arguments": [vector("y", "WriteOnly")]}, "too few arguments"),
        (STEPS, {"Arguments": [vector("x", "ReadOnly")]}, "no output to check"),
        (STEPS, {"Arguments": [vector("y", "WriteOnly", Size="10**12")]}, "limit of 32 GiB"),
        (STEPS, {"Arguments": [vector("y", "WriteOnly", Type="real")]}, "'y': its \"Type\""),
        (STEPS, {"Arguments": [vector("y", "WriteOnly", "Script")]}, "use Constant or Random"),
        (STEPS, {"Arguments": [scalar("n", "int8", 300)]}, "300 is not a value that int8 holds"),
        (STEPS, {"ReferenceArguments": [{"TargetName": "z"}]}, "name of a vector argument"),
        (STEPS, {"KernelSource": "void scale() {}"}, "it changed no output"),
        (STEPS, {"ProblemSize": [0]}, "whole numbers above 0"),
        ({"A B": [1]}, {}, "cannot be a macro"),
        ({"STEP": ["1\nint x;"]}, {}, "which a #define would not keep"),
        ({f"p{i}": [0, 1] for i in range(49)}, {}, "limit of 48 parameters that vary"),
    ],
)
def test_a_bad_kernel_is_refused(kerntune, values, kernel, message):
    assert message in kerntune.error("tune", write_kernel(kerntune.folder, SCALE, values, **kernel))


def test_a_missing_compiler_or_the_wrong_device_is_named(kerntune):
    write_kernel(kerntune.folder, SCALE, STEPS)
    assert "install a C compiler" in kerntune.where(CC="absent").error("tune", "spec.json")
    assert "cannot run on 'sm_80'" in kerntune.error("tune", "spec.json", "--target", "sm_80")
    assert not kerntune.trials()


@pytest.mark.parametrize(("given", "taken"), [(8, "8"), ([8], "8"), ("8", "8"), (7, "4")])
def test_a_default_that_is_not_on_offer_gives_way_to_the_first_value(kerntune, given, taken):
    spec = specification({"STEP": [4, 8]}, KernelSource=SCALE)
    spec["ConfigurationSpace"]["TuningParameters"][0]["Default"] = given
    (kerntune.folder / "spec.json").write_text(json.dumps(spec))
    assert header(kerntune)[0] == {"STEP": taken}


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("((float *)x)[3] = 0", "'x', which is ReadOnly"),
        ("((float *)x)[n] = x[n] * 2", "past the end of 'x'"),
        ("y[5] = 0", "element 5 of 'y'"),
    ],
)
def test_neither_inputs_nor_a_sentinel_hide_a_fault(kerntune, fault, words):
    source = SCALE.rstrip()[:-1] + f"y[0] = 3.4e38f; if (STEP == 2) {fault}; }}"
    kerntune("tune", write_kernel(kerntune.folder, source, {"STEP": [1, 2]}))
    outcome, message = outcomes(kerntune.trials(), "STEP")[2]
    assert outcome == "wrong" and words in message


def test_a_corrected_reference_or_compiler_takes_effect(kerntune):
    def write(**reference):
        source = "void scale(float *y) { for (int i = 0; i < 1000; i++) y[i] = VALUE; }"
        kernel = {"Arguments": [vector("y", "WriteOnly")]}
        kernel["ReferenceArguments"] = [{"TargetName": "y"} | reference]
        return write_kernel(kerntune.folder, source, {"VALUE": [2, 2.25]}, **kernel)

    assert "no configuration worked" in kerntune.error("tune", write(FillValue=7))
    assert "bogus" in kerntune.where(CC="cc -mbogus").error("tune", write(FillValue=2))
    assert not kerntune.trials()
    assert kerntune("tune", write(FillValue=2.25, ValidationThreshold=0.5))["failed"] == 0
    result = kerntune("tune", write(FillValue=2, ValidationThreshold=0.001))
    assert (result["failed"], result["best"]["parameters"]) == (1, {"VALUE": 2})
    changed = write(FillValue=3, ValidationThreshold=0.001)
    assert "should be 3" in kerntune.error("tune", changed)
    assert "fell back" in kerntune.error("compile", changed, "-o", "t.h", "--require-tuned")


def test_files_as_people_write_them(kerntune):
    for name in "ab":
        (kerntune.folder / name).mkdir()
        (kerntune.folder / name / "c.h").write_text(f"#pragma once\n\n#define {name}_ONE 1\n")
    source = '\ufeff#include "a/c.h" /* one\n two */\n#include <c.h>\nint both = a_ONE + b_ONE;'
    space = {"STEP": "[1 << i | 1 for i in range(2)]"}, ["STEP & 2 == 2 >> 0"]
    write_kernel(kerntune.folder, source + SCALE, *space, CompilerOptions=["-Ib"])
    path = kerntune.folder / "spec.json"
    path.write_text(path.read_text(), encoding="utf-8-sig")
    assert kerntune("tune", "spec.json")["best"]["parameters"] == {"STEP": 3}
    assert "kernel's source" in kerntune.error("compile", "spec.json", "-o", "b/c.h")
