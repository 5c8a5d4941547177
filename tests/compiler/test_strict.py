"""--strict keeps an outlier within its receptive field, whatever else the log holds."""

import json
import shutil

import numpy as np
import onnx
import pytest
from models import Graph

from tests.support.command import SETTING, Kerntune

CENTRE = 11
OUTLIERS = [1e6, np.finfo(np.float32).min]


def write_model(folder):
    """Convolutions of 1x1, 3x3 and 1x1, whose weights are too small to overflow anything."""
    g = Graph()
    y = g.input((1 + 0.01 * g.values(1, 32, 24, 24)).astype(np.float32))
    for side in (1, 3, 1):
        weights = g.values(32, 32, side, side) / np.float32(8 * side)
        y = g("Conv", y, weights, pads=[side // 2] * 4)
    onnx.save(g.model(y), folder / "network.onnx")
    np.save(folder / "x.npy", *g.samples.values())


def tuning(factory, *options):
    folder = factory.mktemp("strict")
    write_model(folder)
    Kerntune(folder).tune(*options, trials=30)
    return folder


@pytest.fixture(scope="module")
def ordinary_folder(tmp_path_factory):
    return tuning(tmp_path_factory)


@pytest.fixture(scope="module")
def strict_folder(tmp_path_factory):
    return tuning(tmp_path_factory, "--strict")


def copy_of(source, folder):
    shutil.copytree(source, folder, dirs_exist_ok=True)
    return Kerntune(folder)


def is_winograd(entry):
    return entry["schedule"].startswith("winograd ")


def middle(kernels):
    (kernel,) = [kernel for kernel in kernels if "3x3" in kernel["label"]]
    return kernel


def changes_far_from(kerntune, outlier):
    """How many outputs outside the outlier's receptive field it changes at all."""
    x = np.load(kerntune.folder / "x.npy")
    x[0, 3, CENTRE, CENTRE] = outlier
    np.save(kerntune.folder / "spoilt.npy", x)
    outputs = []
    for name in ("x.npy", "spoilt.npy"):
        kerntune("run", "n.ktm", "--input", name, "--output-dir", "out")
        outputs.append(np.load(kerntune.folder / "out/output_0.npy"))
    differs = outputs[0] != outputs[1]
    field = np.s_[..., CENTRE - 1 : CENTRE + 2, CENTRE - 1 : CENTRE + 2]
    assert differs[field].all()
    differs[field] = False
    return differs.sum()


@pytest.mark.parametrize("log", ["/dev/null", "kerntune.db"])
def test_an_outlier_changes_nothing_outside_its_field(ordinary_folder, tmp_path, log):
    kerntune = copy_of(ordinary_folder, tmp_path)
    kerntune.write_trials("all.jsonl", [t for t in kerntune.trials() if is_winograd(t)])
    ordinary = ["--db", "all.jsonl" if log == "kerntune.db" else log]
    assert is_winograd(middle(kerntune.kernels(*ordinary)))
    assert kerntune("inspect", "n.ktm")["strict"] is False
    assert all(changes_far_from(kerntune, outlier) > 0 for outlier in OUTLIERS)

    arguments = ["network.onnx", "-o", "n.ktm", *SETTING, "--db", log, "--strict"]
    assert "skipped" not in kerntune.execute("compile", *arguments).stderr
    assert kerntune("inspect", "n.ktm")["strict"] is True
    assert "Strict    yes" in kerntune.execute("inspect", "n.ktm").stdout
    assert all(changes_far_from(kerntune, outlier) == 0 for outlier in OUTLIERS)


def test_strict_takes_the_best_direct_record_behind_winograd(ordinary_folder, tmp_path):
    kerntune = copy_of(ordinary_folder, tmp_path)
    default = middle(kerntune.kernels("--strict", "--db", "/dev/null"))
    kerntune("tune", "--workload", default["text"], *SETTING, "--strict", "--trials", 5, "--db=d")
    trials = kerntune.trials("--db", "d")
    direct = next(t for t in trials if not t["default"] and t["outcome"] == "ok")
    layouts = direct["layouts"].removesuffix(" strict")
    winograd = next(t for t in kerntune.trials() if is_winograd(t) and t["layouts"] == layouts)
    confirmation = {"layouts": layouts, "confirmed": True, "date_us": 1, "baseline_ns": 1000}
    first = {**winograd, **confirmation, "default": True, "samples_ns": [1000]}
    second = {**direct, **confirmation, "samples_ns": [1100]}
    log = ["--db", kerntune.write_trials("both.jsonl", [first, second])]
    assert middle(kerntune.kernels(*log))["schedule"] == winograd["schedule"]
    taken = middle(kerntune.kernels(*log, "--strict"))
    assert (taken["schedule"], taken["origin"]) == (direct["schedule"], "exact")

    loser = {**second, "confirmed": False, "samples_ns": [10**6]}
    log = ["--db", kerntune.write_trials("lost.jsonl", [first, loser])]
    assert middle(kerntune.kernels(*log, "--strict"))["origin"] == "default"


def test_a_strict_tuning_leaves_winograd_to_be_tuned(strict_folder, tmp_path):
    kerntune = copy_of(strict_folder, tmp_path)
    assert not any(map(is_winograd, kerntune.trials()))
    assert kerntune.compile("--strict", "--require-tuned")["schedules"]["exact"] > 0
    kernel = middle(kerntune.kernels("-O2"))
    assert is_winograd(kernel) and kernel["origin"] == "default"


def test_one_log_serves_both_kinds(ordinary_folder, strict_folder, tmp_path):
    kerntune = copy_of(ordinary_folder, tmp_path)
    strict = strict_folder / "kerntune.db"

    def windows():
        return [middle(kerntune.kernels(*kind))["origin"] for kind in ([], ["--strict"])]

    kerntune("db", "merge", strict)
    kerntune("db", "prune")
    assert windows() == ["exact", "exact"]
    used = middle(kerntune.kernels("--strict"))
    tried = {(t["layouts"], t["schedule"]) for t in Kerntune(strict_folder).trials()}
    if used["schedule"].startswith("bands "):  # A block has no Winograd, so both kinds share it.
        tried |= {(t["layouts"], t["schedule"]) for t in Kerntune(ordinary_folder).trials()}
        assert (used["layouts"], used["schedule"]) in tried
    else:
        assert (used["layouts"] + " strict", used["schedule"]) in tried
    listed = kerntune("workloads", "network.onnx", *SETTING, "--strict")["workloads"]
    assert middle(listed)["schedule"] == used["schedule"]
    kerntune("report", "network.onnx", *SETTING, "--strict", "-o", "report.html")
    page = (tmp_path / "report.html").read_text()
    assert f"Schedule: <code>{used['schedule']}" in page
    assert "<code>winograd" not in page


def test_the_suggested_command_is_strict(tmp_path):
    write_model(tmp_path)
    done = Kerntune(tmp_path).execute(
        "compile", "network.onnx", "-o", "n.ktm", *SETTING, "--strict", "--json"
    )
    assert "tune with: kerntune tune network.onnx --threads 1 --strict" in done.stderr
    assert json.loads(done.stdout)["schedules"]["default"] == 2
