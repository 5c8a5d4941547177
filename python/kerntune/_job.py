"""A `kt_job`. Its call runs on a thread of its own, so that the caller's thread stays in Python:
there Ctrl-C is seen, and callbacks and warnings may raise."""

import ctypes
import json
import logging
import os
import queue
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from kerntune._errors import Code, KerntuneWarning, error
from kerntune._library import (
    FilePath,
    MessageHandler,
    ProgressHandler,
    check,
    compiler,
    decode,
    encode,
    runtime,
)

DETAIL, NOTE, WARNING = range(3)
PACKAGE_DEPTH = 4  # From `tell` to the caller of a public function.


class ModelProto(Protocol):
    """An `onnx.ModelProto`, without needing that package."""

    def SerializeToString(self) -> bytes: ...


ModelSource = FilePath | bytes | ModelProto


@dataclass(frozen=True)
class Progress:
    """Of a run of `tune`. The times in milliseconds are estimates for one run of all the models."""

    seconds: float
    seconds_left: float
    trials: int
    failed: int
    default_ms: float
    estimated_ms: float
    label: str


def spell_sizes(value: object, separator: str) -> str:
    if isinstance(value, range):
        if value.step != 1:
            raise error(Code.INVALID, f"{value} has a step; give a range of all sizes")
        return f"{value.start}..{value.stop - 1}"
    if isinstance(value, str) or not isinstance(value, Iterable):
        return str(value)
    return separator.join(spell_sizes(size, separator) for size in value) or "scalar"


def spell(value: object, separator: str = "x") -> list[bytes | None]:
    """An option's values, as the command line has them. None is a flag."""
    if value is None or isinstance(value, bool):
        return [None] if value else []
    if isinstance(value, str | os.PathLike):
        return [encode(value)]
    if isinstance(value, Mapping):
        return [encode(f"{name}={spell_sizes(x, separator)}") for name, x in value.items()]
    if isinstance(value, list | tuple):
        return [word for item in value for word in spell(item)]
    return [encode(f"{value:f}" if isinstance(value, float) else str(value))]


def tell(severity: int, message: str) -> None:
    if severity == WARNING:
        warnings.warn(message, KerntuneWarning, stacklevel=PACKAGE_DEPTH)
    else:
        logging.getLogger("kerntune").log(
            logging.INFO if severity == NOTE else logging.DEBUG, "%s", message
        )


class Job:
    def __init__(self, models: tuple[ModelSource, ...], options: Mapping[str, object]) -> None:
        self.library = compiler()
        self._handle = ctypes.c_void_p()
        check(self.library.kt_job_create(self._handle))
        weakref.finalize(self, self.library.kt_job_free, self._handle).atexit = False
        self._serialised: list[bytes] = []  # The job does not copy them.
        for model in models:
            self._add(model)
        is_verbose = logging.getLogger("kerntune").isEnabledFor(logging.DEBUG)
        for name, value in {**options, "verbose": is_verbose}.items():
            is_size = name == "problem_size" and value is not None
            given = spell_sizes(value, "x") if is_size else value
            for word in spell(given, "," if name in ("typical", "constant") else "x"):
                check(self.library.kt_job_set(self._handle, encode(name.replace("_", "-")), word))

    def _add(self, model: ModelSource) -> None:
        if isinstance(model, str | os.PathLike):
            check(self.library.kt_job_add_model_file(self._handle, encode(model)))
            return
        if not isinstance(model, bytes) and not hasattr(model, "SerializeToString"):
            message = f"a model is a path, bytes or an onnx.ModelProto, not {type(model).__name__}"
            raise error(Code.INVALID, message)
        data = model if isinstance(model, bytes) else model.SerializeToString()
        self._serialised.append(data)
        name = encode(f"model {len(self._serialised)}")
        check(self.library.kt_job_add_model_memory(self._handle, data, len(data), name))

    def perform(
        self,
        call: Callable[[ctypes.c_void_p], int | None],
        progress: Callable[[Progress], object] | None = None,
    ) -> dict[str, Any]:
        """If anything is raised meanwhile, the job is stopped first, and saves its trials."""
        events: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        statuses: list[int | None] = []

        def hear(_: int, severity: int, message: bytes) -> None:
            events.put(partial(tell, severity, decode(message)))

        def watch(_: int, pointer: Any) -> None:
            facts = {name: getattr(pointer[0], name) for name, _ in pointer[0]._fields_}
            if progress and facts["label"]:
                facts["label"] = decode(facts["label"])
                events.put(partial(progress, Progress(**facts)))

        def work() -> None:
            handlers = MessageHandler(hear), ProgressHandler(watch)
            self.library.kt_job_on_message(self._handle, handlers[0], None)
            self.library.kt_job_on_progress(self._handle, handlers[1], None)
            statuses.append(call(self._handle))
            events.put(None)

        thread = threading.Thread(target=work, name="kerntune")
        try:
            thread.start()
            while event := events.get():
                event()
        except BaseException:
            self.library.kt_job_interrupt(self._handle)
            if thread.is_alive():
                thread.join()
            for status in statuses:
                runtime.kt_status_free(status)
            raise
        thread.join()
        check(statuses[0])
        result: dict[str, Any] = json.loads(self.library.kt_job_result(self._handle))
        return result

    def artifact(self) -> bytes:
        size = ctypes.c_size_t()
        address = self.library.kt_job_artifact(self._handle, size)
        return bytes((ctypes.c_char * size.value).from_address(address))
