"""`./dev compat --code COMMIT`: do the benchmark's networks compile to what they did then?"""

import argparse
import json
import struct
import sys
import tempfile
from pathlib import Path

from bench.models.networks import get_model
from bench.suites.cpu import DEFAULT_NETWORKS
from bench.support.command import model_arguments
from bench.support.options import network_list
from bench.support.table import markdown_table
from tests.compat import builds

TARGETS = ["host", "haswell", "rk3399", "rk3399-mali", "sm_80"]
# What runs. The other sections describe it, and may come to say more.
COMPARED = ("code", "plan", "weights")


def sections_of(artifact):
    """By their tags; see docs/formats.md."""
    (count,), at, sections = struct.unpack_from("<q", artifact, 32), 40, {}
    for _ in range(count):
        (length,) = struct.unpack_from("<q", artifact, at)
        entry = struct.Struct(f"<8x{length}sxqqq")
        tag, _, offset, size = entry.unpack_from(artifact, at)
        sections[tag.decode()] = artifact[offset : offset + size]
        at += entry.size
    return sections


def untuned(version, model, target):
    with tempfile.TemporaryDirectory() as name:
        folder, artifact = Path(name), Path(name) / "model.ktm"
        setting = ["--target", target, "--db", "/dev/null", "--no-packs", "-o", artifact]
        device = json.loads(builds.call(version.program, "devices", "--target", target, "--json"))
        dump = ["--dump", folder] if device["device"] == "cuda" else []
        builds.call(version.program, "compile", *model_arguments(model), *setting, *dump)
        sections = sections_of(artifact.read_bytes())
        if dump:  # NVRTC's output varies from run to run, so its input stands in for it.
            sections["code"] = [path.read_text() for path in sorted(folder.glob("*.cu"))]
        assert sections["code"]
        return sections


def compare(options):
    try:
        models = [*map(get_model, network_list(options.networks or DEFAULT_NETWORKS))]
    except argparse.ArgumentTypeError as error:
        sys.exit(f"error: {error}")
    versions = builds.build_commit(options.code), builds.build_today()
    rows, differences = [], 0
    for model in models:
        print(model.name, file=sys.stderr)
        rows.append({"Network": model.name})
        for target in options.targets or TARGETS:
            then, now = (untuned(version, model, target) for version in versions)
            changed = [name for name in COMPARED if then[name] != now[name]]
            differences += bool(changed)
            rows[-1][target] = "other " + ", ".join(changed) if changed else "same"
    print(markdown_table(rows))
    if differences:
        sys.exit(f"error: {differences} artifacts differ from those of {options.code}")
    return 0
