"""What can be told of the Android build without the NDK."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.support.command import BUILD, ROOT, arm_runner

# Bionic has these at API level 28. Look a new one up in its libc.map.txt before adding it.
BIONIC = """
_exit abort access aligned_alloc bsearch calloc clock_gettime close closedir dirfd dlclose dlerror
dlopen dlsym dup dup2 environ fclose fcntl fgets fopen fprintf fputs free fstat fstatat fsync
futimens fwrite getauxval getenv getpid isatty longjmp lseek lstat madvise malloc memchr memcmp
memcpy memmove memset mkdir mkostemp mmap mprotect munmap open opendir pipe2 poll
posix_spawn_file_actions_adddup2 posix_spawn_file_actions_destroy posix_spawn_file_actions_init
posix_spawnattr_destroy posix_spawnattr_init posix_spawnattr_setflags posix_spawnp pread
pthread_attr_destroy pthread_attr_init pthread_attr_setstacksize pthread_create pthread_detach
pthread_join pthread_mutex_lock pthread_mutex_unlock pthread_once qsort read readdir readlink
realloc realpath rename rewinddir sched_getaffinity sched_getcpu
sched_setaffinity sched_yield setrlimit sleep
snprintf stat stderr stdout strcasecmp strcasestr strchr strcmp strcpy strcspn strdup strerror
strlen strncasecmp strncmp strnlen strpbrk strrchr strsep strsignal strspn strstr strtod strtof
strtol strtoll strtoul strtoull syscall sysconf unlink unlinkat uselocale vsnprintf waitpid write
""".split()
MATH = """
acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 fabs
fdim floor fma fmax fmin fmod frexp hypot ilogb ldexp llrint llround log log10 log1p log2 logb
lrint lround modf nearbyint nextafter pow remainder rint round scalbn sin sincos sinh sqrt tan tanh
trunc
""".split()
LLVM_OPENMP = sorted(Path("/usr/lib").glob("llvm-*/lib/libomp.so"))


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def test_the_runtime_and_the_worker_call_only_what_bionic_has():
    arm_runner()
    files = [BUILD / "aarch64/kerntune-worker", BUILD / "aarch64/libkerntune_runtime.so"]
    called = set(re.findall(r" U (\w+)", output_of("nm", "-D", *files)))
    # The rest are OpenMP's, or glibc's own spellings of standard macros and start-up code.
    called = {name for name in called if not name.startswith(("__", "_setjmp", "GOMP_", "omp_"))}
    assert "mmap" in called
    assert called - {*BIONIC, *MATH, *(name + "f" for name in MATH)} == set()


def test_openmp_is_linked_statically_and_the_errata_are_worked_round(tmp_path):
    arm_runner()
    options = ["-DANDROID=ON", "-DKT_RUNTIME_ONLY=ON", "-G", "Ninja", "-S", ROOT, "-B", tmp_path]
    output_of("cmake", "--toolchain", ROOT / "cmake/aarch64-linux-gnu.cmake", *options)
    commands = output_of("ninja", "-C", tmp_path, "-t", "commands").splitlines()
    for name in ("kerntune-worker", "libkerntune_runtime.so"):
        (link,) = [command for command in commands if f" -o {name}" in command]
        assert " -fopenmp -static-openmp " in link and "omp.so" not in link
        assert "--fix-cortex-a53-843419" in link
    assert all("-mfix-cortex-a53-835769" in command for command in commands if " -c " in command)


@pytest.mark.skipif(not LLVM_OPENMP, reason="needs LLVM's OpenMP")
@pytest.mark.parametrize("is_android", [False, True])
def test_llvms_openmp_binds_no_threads_there(tmp_path, is_android):
    source, program = tmp_path / "main.c", tmp_path / "main"
    source.write_text(
        "int kmp_get_affinity_max_proc(void);\n"
        "int main(void) { return kmp_get_affinity_max_proc() > 0; }\n"
    )
    options = ["-D_GNU_SOURCE", f"-I{ROOT}", f"-I{ROOT}/include", *["-D__ANDROID__"] * is_android]
    files = [
        ROOT / f"runtime/cpu/{name}.c" for name in ("affinity", "cgroups", "sysfs", "topology")
    ]
    files += [ROOT / "base/arm_cores.c", LLVM_OPENMP[-1]]
    output_of("cc", *options, source, *files, f"-Wl,-rpath,{LLVM_OPENMP[-1].parent}", "-o", program)
    assert subprocess.run(program, env={}, check=False).returncode == (not is_android)
