"""A folder includes only from the folders below it."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]

RUNNING = {"base", "runtime", "ir"}
COMPILING = RUNNING | {"db", "schedules"}
TUNING = COMPILING | {"compiler", "spec", "tuner/worker"}
MAY_INCLUDE = {
    "include": set(),
    "base": set(),
    "runtime": {"base"},
    "ir": {"base"},
    "db": {"base"},
    "spec": {"base"},
    "schedules": {"base", "ir"},
    "compiler": COMPILING,
    "tuner/worker": RUNNING,
    "tuner": TUNING,
    "api": TUNING | {"tuner"},
    "cli": {"base"},
}
FREE = ("tests", "examples", "bench", "python", "build", "dist", "shared", ".")
HEAVY = re.compile(r"#\s*include <(llvm|sqlite|protobuf|xgboost|jansson)")


def folder_of(path):
    return next((name for name in MAY_INCLUDE if path.startswith(f"{name}/")), None)


def sources():
    for top in ROOT.iterdir():
        if top.is_dir() and not top.name.startswith(FREE):
            for path in top.rglob("*.[ch]"):
                yield path.relative_to(ROOT).as_posix(), path.read_text()


def test_includes_point_downwards():
    checked = 0
    for path, text in sources():
        own = folder_of(path)
        assert own, f"{path} is in a folder that has no rule"
        for header in re.findall(r'#\s*include "([^"]+)"', text):
            checked += 1
            assert ".." not in header, f"{path} includes {header}"
            # Public and generated headers have no folder here.
            assert folder_of(header) in MAY_INCLUDE[own] | {own, None}, f"{path} includes {header}"
            assert not header.startswith(FREE), f"{path} includes {header}"
    assert checked > 100


def test_the_search_knows_spaces_and_not_templates():
    searching = ("tuner/search/", "tuner/model/", "schedules/space.")
    allowed = (*searching, "base/", "presets.inc")
    files = [(path, text) for path, text in sources() if path.startswith(searching)]
    assert len(files) > 8
    for path, text in files:
        for header in re.findall(r'#\s*include "([^"]+)"', text):
            assert header.startswith(allowed), f"{path} includes {header}"
        assert not re.search(r"(->|\.)(template|nest)\b", text), path


def test_what_runs_on_a_device_needs_no_large_library():
    light = [
        (path, text) for path, text in sources() if folder_of(path) in {*RUNNING, "tuner/worker"}
    ]
    assert light
    assert [path for path, text in light if HEAVY.search(text)] == []
