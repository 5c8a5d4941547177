"""Users' OpenCL and CUDA kernels, on PoCL and on the stand-in driver."""

import json

from tests.support.kernels import outcomes, scalar, vector, write_kernel

OPENCL = """
__kernel void scale(__global float *y, __global const float *x, __local float *own, float2 by) {
  int i = get_global_id(1) * 25 + get_global_id(0), at = get_local_id(1) * 5 + get_local_id(0);
  own[at] = x[i];
  barrier(CLK_LOCAL_MEM_FENCE);
  y[i] = own[at] * by.y + (ROWS == 2);
#if ROWS == 4
  unfinished
#endif
}
"""
CUDA = """
__constant__ float offsets[2];
template <class T> __global__ void scale(T *y, const T *x, float factor, int n) {
  int i = blockIdx.x * BLOCK + threadIdx.x;
  if (i < n || BLOCK == 96) y[i + (BLOCK == 128) * 99999] = factor * x[i] + offsets[i & 1];
  static_assert(BLOCK != 256, "too wide");
}
"""


def tune(machine, name):
    machine("tune", "spec.json")
    lines = machine.execute("kerntune", "db", "export", "-o", "/dev/stdout").stdout.splitlines()
    assert machine("compile", "spec.json", "-o", "t.h", "--require-tuned")["origin"] == "exact"
    return outcomes(map(json.loads, lines), name)


def test_opencl(opencl):
    local = {"Name": "own", "Type": "float", "MemoryType": "Local", "Size": "5 * ROWS"}
    arguments = [vector("y", "WriteOnly"), vector("x", "ReadOnly", "Generator", DataSource="i")]
    right = {"TargetName": "y", "FillType": "Generator", "DataSource": "3 * i"}
    write_kernel(
        opencl.folder,
        OPENCL,
        {"ROWS": [1, 2, 4, 20, 4000]},
        Language="OpenCL",
        Arguments=[*arguments, local, scalar("by", "float2", 3)],
        ReferenceArguments=[right],
        GlobalSize={"X": "25", "Y": "ProblemSize[0] / 25"},
        LocalSize={"X": 5, "Y": "ROWS"},
    )
    found = tune(opencl, "ROWS")
    right = {1: "ok", 2: "wrong", 4: "build-failed", 20: "ok", 4000: "launch-failed"}
    assert {rows: outcome for rows, (outcome, _) in found.items()} == right
    assert "unfinished" in found[4][1]


def test_kernel_tuners_grid_and_unrolling(opencl):
    source = """__kernel void scale(__global float *y) {
      #pragma unroll loop_unroll_factor_k
      for (int k = 0; k < 2; k++) y[get_global_id(1) * 8 + get_global_id(0)] += 1;
    }"""
    kernel = {"Language": "OpenCL", "ProblemSize": [8, 4], "LocalSize": {"X": 4, "Y": 2}}
    kernel["Arguments"] = [vector("y", "ReadWrite", Size=32)]
    kernel["ReferenceArguments"] = [{"TargetName": "y", "FillValue": 2}]
    write_kernel(opencl.folder, source, {"loop_unroll_factor_k": [0]}, **kernel)
    assert tune(opencl, "loop_unroll_factor_k") == {0: ("ok", "")}


def test_cuda(cuda):
    offsets = vector("offsets", "ReadOnly", "Generator", DataSource="i + 5", Size=2)
    arguments = [vector("y", "WriteOnly"), vector("x", "ReadOnly", "Generator", DataSource="i")]
    arguments += [offsets | {"MemoryType": "Symbol"}, scalar("factor", "float", 2)]
    right = {"TargetName": "y", "FillType": "Generator", "DataSource": "2 * i + 5 + i % 2"}
    write_kernel(
        cuda.folder,
        CUDA,
        {"BLOCK": [32, 64, 96, 128, 256, 2048]},
        Language="CUDA",
        KernelName="scale<float>",
        CompilerOptions=["-std=c++17"],
        Arguments=[*arguments, scalar("n", "int32", 1000)],
        ReferenceArguments=[right],
        GridDivX=["BLOCK"],
        LocalSize={"X": "BLOCK"},
    )
    found = tune(cuda, "BLOCK")
    right = "ok ok wrong crashed build-failed launch-failed".split()
    assert [outcome for _, (outcome, _) in sorted(found.items())] == right, found
    assert "too wide" in found[256][1]
