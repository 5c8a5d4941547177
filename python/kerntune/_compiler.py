"""Tuning, lookup and compiling. Each keyword is the command line's option of that name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict, Unpack

from kerntune._job import Job, ModelSource, Progress
from kerntune._library import FilePath, encode
from kerntune._runtime import Model, load

__all__ = ["Compilation", "Progress", "compile", "tune", "workloads"]


Size = int | str | range  # Such as 128, "1..512" or range(1, 513).


class Setting(TypedDict, total=False):
    """What decides a model's workloads and their schedules. Tune and compile with the same."""

    target: FilePath | list[FilePath] | None  # `compile` takes several CPUs.
    threads: int | None
    db: FilePath | list[FilePath] | tuple[FilePath, ...] | None
    no_packs: bool
    shape: Mapping[str, Sequence[Size]] | None
    dim: Mapping[str, Size] | None
    state: Mapping[str, str] | None  # From outputs to inputs.
    constant: Mapping[str, float | Sequence[float] | FilePath] | None
    opt_level: int | None
    strict: bool
    tf32: bool


class TuneOptions(Setting, total=False):
    time: float | str | None  # Seconds, or such as "2m".
    trials: int | None
    preset: FilePath | None
    search: str | None
    seed: int | None
    runner: str | list[str] | None
    device: str | None
    shard: str | None
    typical: Mapping[str, int | Sequence[int]] | None
    workload: str | list[str] | None
    workloads: FilePath | list[FilePath] | None


class CompileOptions(Setting, total=False):
    require_tuned: bool
    optimize: str | None  # "speed" or "size".
    dump: FilePath | None


@dataclass(frozen=True)
class Compilation:
    artifact: bytes = field(repr=False)  # The contents of a .ktm file.
    summary: dict[str, Any]  # What `kerntune compile --json` prints.

    def load(self, *, device: str | None = None, threads: int | None = None) -> Model:
        return load(self.artifact, device=device, threads=threads)


def tune(
    *models: ModelSource,
    progress: Callable[[Progress], object] | None = None,
    **options: Unpack[TuneOptions],
) -> dict[str, Any]:
    """Searches for fast schedules, logs them, and gives what `kerntune tune --json` prints.

    Ctrl-C, or an exception in `progress`, ends it with the trials so far saved.
    """
    job = Job(models, options)
    return job.perform(job.library.kt_job_tune, progress)


def compile(
    model: ModelSource, output: FilePath | None = None, **options: Unpack[CompileOptions]
) -> Compilation:
    """Compiles with the best logged schedules, and writes `output` if it is given.

    Falling back to untuned schedules is a `KerntuneWarning`, or with `require_tuned` an error.
    """
    job = Job((model,), options)
    path = None if output is None else encode(output)
    summary = job.perform(lambda handle: job.library.kt_job_compile(handle, path))
    return Compilation(job.artifact(), summary)


def workloads(model: ModelSource, **options: Unpack[Setting]) -> dict[str, Any]:
    """A model's workloads and what the log holds for each, as `kerntune workloads --json`."""
    job = Job((model,), options)
    return job.perform(job.library.kt_job_workloads)
