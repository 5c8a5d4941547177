"""An x86 CPU's level and features are what CPUID and the kernel say, whoever made it."""

import platform
import re
import shutil

import pytest

from tests.support.boards import as_measured_on
from tests.support.command import IS_SANITIZED, WORKER, runner

pytestmark = pytest.mark.skipif(
    IS_SANITIZED or platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"),
    reason="needs QEMU, and an x86-64 worker without the sanitizer",
)


def emulated(cpu):
    return ["--runner", runner("qemu-x86_64", "-cpu", cpu, WORKER)]


@pytest.mark.parametrize(
    ("cpu", "level"),
    [
        ("Dhyana", "x86-64-v3"),
        ("Haswell,vendor=CentaurHauls", "x86-64-v3"),
        ("Nehalem,vendor=  Shanghai  ", "x86-64-v2"),
        ("Haswell,-xsave", "x86-64-v2"),
        ("core2duo", "x86-64"),
    ],
)
def test_the_level_is_probed(kerntune, cpu, level):
    assert f"-mcpu={level} " in kerntune("devices", *emulated(cpu))["target"]


@pytest.mark.parametrize(
    ("cpu", "name"),
    [
        ("Haswell", "haswell"),
        ("Haswell,-xsave", "haswell -mattr=-avx"),
        ("Haswell,-fma", "haswell -mattr=-fma"),
        ("SandyBridge", "sandybridge"),
        ("Penryn", "penryn"),
    ],
)
def test_the_features_are_probed(kerntune, cpu, name):
    named = kerntune("devices", "--target", f"llvm -mcpu={name}")
    assert kerntune("devices", *emulated(cpu))["features"] == named["features"]


def test_tuning_names_what_the_device_lacks_of_the_level(kerntune):
    options = ["--target", "haswell", "--trials", 1, *emulated("Haswell,-bmi2")]
    assert re.search(r"lacks \S*bmi2; tune on", kerntune.error("tune", "network.onnx", *options))


def test_a_hygon_runs_the_code_of_its_level_and_refuses_the_next(kerntune):
    kerntune.compile("--target", "haswell")
    kerntune.check_answer(*emulated("Dhyana"))
    kerntune.compile("--target", "zen4")
    assert "lacks avx512f" in kerntune.error("bench", "n.ktm", *emulated("Dhyana"))


def test_a_hygons_baseline_records_still_serve_it(kerntune):
    kerntune.tune("--target", "llvm -mcpu=x86-64")
    probed = kerntune("devices", *emulated("Dhyana"))["target"]
    former = probed.replace("x86-64-v3", "x86-64")
    log = kerntune.write_trials("old.jsonl", as_measured_on(former, kerntune.trials()))
    assert kerntune.compile("--db", log, "--target", former)["schedules"]["exact"] > 0
    counts = kerntune.compile("--db", log, "--target", probed)["schedules"]
    assert counts["similar"] > 0 and counts["exact"] == 0


LEVELS = {"x86-64-v4": None, "x86-64-v2": "Nehalem", "x86-64-v3": "Haswell"}


def test_one_file_runs_the_best_code_that_each_cpu_can(kerntune):
    targets = [word for level in LEVELS for word in ("--target", f"llvm -mcpu={level}")]
    assert [x["architecture"] for x in kerntune.compile(*targets)["targets"]] == [*LEVELS]
    facts = kerntune("inspect", "n.ktm")
    parts = {x["architecture"]: x["kernels"] for x in (facts, *facts["alternatives"])}
    assert [*parts] == ["x86-64-v2", "x86-64-v4", "x86-64-v3"]
    assert all(level in kerntune.execute("inspect", "n.ktm").stdout for level in LEVELS)
    own = kerntune("devices", "--target", "host")["target"]
    for level, cpu in LEVELS.items():
        if not cpu and level not in own:
            continue
        options = emulated(cpu) if cpu else []
        kerntune.check_answer(*options)
        assert kerntune("bench", "n.ktm", "--runs", 1, *options)["architecture"] == level
    assert "lacks" in kerntune.error("bench", "n.ktm", *emulated("core2duo"))


def test_targets_share_the_weights_that_they_pack_alike(kerntune):
    def weights(*cpus):
        kerntune.compile(*(word for cpu in cpus for word in ("--target", f"llvm -mcpu={cpu}")))
        return kerntune("inspect", "n.ktm")["bytes"]["weights"]

    assert weights("haswell", "haswell") <= weights("haswell") < weights("haswell", "nehalem")
    several = ["compile", "network.onnx", "-o", "n.ktm", "--target", "host", "--target", "opencl"]
    assert "only CPUs can share a file" in kerntune.error(*several)
