"""Facts about the machine, to choose thread counts and to print beside the results."""

import os
import platform
from pathlib import Path

VECTOR_EXTENSIONS = {"avx512f": "AVX-512", "avx2": "AVX2", "sse2": "SSE", "asimd": "NEON"}


def read_or_empty(path: str) -> str:
    try:
        return Path(path).read_text().strip()
    except OSError:
        return ""


def cgroup_quota() -> int | None:
    """The whole cores that a container's quota pays for, under cgroup version 2 or 1."""
    words = read_or_empty("/sys/fs/cgroup/cpu.max").split() or [
        read_or_empty(f"/sys/fs/cgroup/cpu/cpu.cfs_{part}_us") for part in ("quota", "period")
    ]
    if not all(word.isdecimal() for word in words):
        return None
    return max(1, int(words[0]) // int(words[1]))


def usable_cores() -> int:
    """The physical cores that this process may use: hyper-threads share their FMA units."""
    cores = {
        read_or_empty(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") or cpu
        for cpu in os.sched_getaffinity(0)
    }
    return min(len(cores), cgroup_quota() or len(cores))


def cpu_info() -> dict[str, str]:
    pairs = (line.partition(":") for line in read_or_empty("/proc/cpuinfo").splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}


def largest_cache_bytes() -> int:
    """0 if the system does not say."""
    files = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    return 1024 * max(
        (int(file.read_text().strip().removesuffix("K")) for file in files), default=0
    )


def describe() -> str:
    cpu = cpu_info()
    flags = (cpu.get("flags") or cpu.get("Features", "")).split()
    vectors = [name for flag, name in VECTOR_EXTENSIONS.items() if flag in flags]
    name = cpu.get("model name", platform.machine())
    system = f"{platform.system()} {platform.release()}"
    return ", ".join([name, *vectors[:1], f"usable cores: {usable_cores()}", system])
