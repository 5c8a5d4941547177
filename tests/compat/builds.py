"""Builds and installs Kerntune as of a commit, and as it is in the working tree."""

import io
import re
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "build/compat"
RELEASE = "4f82250"


@dataclass(frozen=True)
class Version:
    """A source tree, and what was installed from it."""

    source: Path
    prefix: Path

    @property
    def program(self):
        return self.prefix / "bin/kerntune"


def version_named(name):
    return Version(FOLDER / name / "source", FOLDER / name / "installed")


TODAY = version_named("today")
ADDED_KNOB = Version(TODAY.source, FOLDER / "today/installed-with-knob")


def call(*words, remedy=""):
    done = subprocess.run([*map(str, words)], capture_output=True, cwd=ROOT)
    if done.returncode:
        said = (done.stdout + done.stderr).decode(errors="replace")
        sys.exit(f"{said}error: `{' '.join(map(str, words))}` failed{remedy}")
    return done.stdout


def install(version, remedy=""):
    print(f"== Building {version.prefix.relative_to(ROOT)}", file=sys.stderr)
    build = version.source.with_name("build")
    call("cmake", "-S", version.source, "-B", build, "-G", "Ninja", "-DCMAKE_INSTALL_LIBDIR=lib")
    call("cmake", "--build", build, remedy=remedy)
    shutil.rmtree(version.prefix, ignore_errors=True)
    call("cmake", "--install", build, "--prefix", version.prefix)


def commit_version(commit):
    remedy = f"; '{commit}' must be a commit of this clone (see git fetch --unshallow)"
    query = ["--verify", "--short=12", "--end-of-options", f"{commit}^{{commit}}"]
    return version_named(call("git", "rev-parse", *query, remedy=remedy).decode().strip())


def build_commit(commit):
    version = commit_version(commit)
    finished = version.source.with_name("finished")
    if not finished.exists():
        archive = call("git", "archive", version.source.parent.name)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(version.source)
        install(version)
        finished.touch()
    return version


def build_today():
    """From a copy of the working tree. Unchanged files keep their dates, so they are built once."""
    listing = call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard").decode()
    names = {name for name in listing.split("\0") if (ROOT / name).is_file()}
    for copy in [*TODAY.source.rglob("*")]:
        if copy.is_file() and str(copy.relative_to(TODAY.source)) not in names:
            copy.unlink()
    for name in names:
        copy = TODAY.source / name
        if not copy.exists() or copy.read_bytes() != (ROOT / name).read_bytes():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy)
    install(TODAY)
    return TODAY


def build_with_added_knob():
    """After build_today. Puts added_knob.c between the table of templates and those who read it."""
    remedy = "; bring tests/compat/added_knob.c and builds.py up to date with schedules/"
    definition = re.compile(r"\bkt_templates_of(?=\([^()]*\) \{)")
    schedules = TODAY.source / "schedules"
    tables = [path for path in schedules.rglob("*.c") if definition.search(path.read_text())]
    if len(tables) != 1:
        sys.exit(f"error: {len(tables)} files in schedules/ define kt_templates_of, not 1{remedy}")
    tables[0].write_text(definition.sub("kt_original_templates_of", tables[0].read_text()))
    shutil.copy(Path(__file__).with_name("added_knob.c"), schedules)
    install(ADDED_KNOB, remedy)
