"""Tuning, lookup and compiling. Each keyword is the command line's option of that name."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypedDict, Unpack

from kerntune._errors import Code, error
from kerntune._job import Job, ModelSource, Progress
from kerntune._kernels import Argument, Specification, serialise
from kerntune._library import FilePath, encode
from kerntune._runtime import Model, load

__all__ = ["Compilation", "Progress", "compile", "configuration", "tune", "workloads"]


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
    problem_size: int | str | tuple[int, ...] | list[int] | None  # Of a specification.


class TuneOptions(Setting, total=False):
    time: float | str | None  # Seconds, or such as "2m".
    trials: int | None
    preset: FilePath | None
    search: str | None
    seed: int | None
    replay: FilePath | None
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
    workload: str | None


@dataclass(frozen=True)
class Compilation:
    artifact: bytes = field(repr=False)  # The contents of a .ktm file, or of a header.
    summary: dict[str, Any]  # What `kerntune compile --json` prints.

    def load(self, *, device: str | None = None, threads: int | None = None) -> Model:
        return load(self.artifact, device=device, threads=threads)


def sources_of(
    models: Sequence[ModelSource | Specification | None],
    arguments: Mapping[str, Argument] | None = None,
    references: Mapping[str, Argument] | None = None,
    folder: Path | None = None,
) -> tuple[ModelSource, ...]:
    if (arguments or references) and not any(isinstance(model, Mapping) for model in models):
        raise error(Code.INVALID, "arguments and references need a specification in a dict")
    return tuple(
        serialise(model, arguments, references, folder) if isinstance(model, Mapping) else model
        for model in models
        if model is not None
    )


def tune(
    *models: ModelSource | Specification,
    arguments: Mapping[str, Argument] | None = None,
    references: Mapping[str, Argument] | None = None,
    progress: Callable[[Progress], object] | None = None,
    **options: Unpack[TuneOptions],
) -> dict[str, Any]:
    """Searches for fast schedules, logs them, and gives what `kerntune tune --json` prints.

    Ctrl-C, or an exception in `progress`, ends it with the trials so far saved. A kernel's
    specification may be a dict, with `arguments` and the right outputs given by their names.
    """
    with TemporaryDirectory() if arguments or references else nullcontext(".") as folder:
        job = Job(sources_of(models, arguments, references, Path(folder)), options)
        return job.perform(job.library.kt_job_tune, progress)


def compile(
    model: ModelSource | Specification | None = None,
    output: FilePath | None = None,
    *,
    arguments: Mapping[str, Argument] | None = None,
    **options: Unpack[CompileOptions],
) -> Compilation:
    """Compiles with the best logged schedules, and writes `output` if it is given.

    Falling back to untuned schedules is a `KerntuneWarning`, or with `require_tuned` an error.
    """
    job = Job(sources_of([model], arguments), options)
    path = None if output is None else encode(output)
    summary = job.perform(lambda handle: job.library.kt_job_compile(handle, path))
    return Compilation(job.artifact(), summary)


def configuration(
    specification: ModelSource | Specification,
    *,
    arguments: Mapping[str, Argument] | None = None,
    require_tuned: bool = False,
    **options: Unpack[Setting],
) -> dict[str, int | float | str]:
    """The best logged value of each of a kernel's parameters. It falls back as `compile` does."""
    job = Job(sources_of([specification], arguments), {**options, "require_tuned": require_tuned})
    return dict(job.perform(job.library.kt_job_configuration)["parameters"])


def workloads(model: ModelSource | Specification, **options: Unpack[Setting]) -> dict[str, Any]:
    """A model's workloads and what the log holds for each, as `kerntune workloads --json`."""
    job = Job(sources_of([model]), options)
    return job.perform(job.library.kt_job_workloads)
