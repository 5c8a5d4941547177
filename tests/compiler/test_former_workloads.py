"""Records of workloads whose formulas have been corrected since Kerntune 0.1.0 are still exact."""

import json

import numpy as np
import onnx
import pytest

from bench.models.graph_builder import GraphBuilder
from tests.support.command import SETTING, Kerntune


def transposed(g):
    x = g.input(np.ones((1, 32, 24, 24), np.float32))
    weights = np.ones((32, 32, 3, 3))
    return g("ConvTranspose", x, weights, strides=[2, 2], pads=[1] * 4, output_padding=[1, 1])


def clipped(g):
    x = g.input(np.ones((1, 32, 24, 24), np.float32))
    return g("Clip", g("Conv", x, np.ones((32, 32, 1, 1))), min=0.0)


def root(g):
    return g("Pow", g("ReduceMean", g.input(np.ones((128, 768), np.float32)), axes=[1]), 0.5)


# Each with its text as that release spelt it.
CASES = {
    transposed: "A:f32[1,32,24,24]; B:const f32[32,2,2,32,2,2]; C:f32[i:1,j:32,k:2,l:2,m:25,n:25]="
    "sum[r:32,s:2,t:2] A[0,r,m+s-1,n+t-1]*B[j,k,l,r,s,t] if inside(m+s-1,24)&inside(n+t-1,24)",
    clipped: "A:f32[1,32,24,24]; B:const f32[32,32,1,1]; C:f32[i:1,j:32,k:24,l:24]="
    "sum[r:32,s:1,t:1] A[0,r,k,l]*B[j,r,0,0]; D:f32[i:1,j:32,k:24,l:24]=max(C[0,j,k,l],0.0)",
    root: "A:f32[128,768]; B:f32[i:128,j:1]=sum[r:768] A[i,r]; "
    "C:f32[i:128,j:1]=sqrt(B[i,0]*0.0013020834)",
}


@pytest.mark.parametrize("build", CASES, ids=lambda build: build.__name__)
def test_a_former_spelling_is_found(tmp_path, build):
    g, kerntune = GraphBuilder(opset=9), Kerntune(tmp_path)
    onnx.save(g.model(build(g)), tmp_path / "network.onnx")
    kerntune("tune", "network.onnx", *SETTING, "--trials", 3)
    trials = [t for t in kerntune.trials() if not t["workload"].startswith("model")]
    assert trials and all(t["workload"] != CASES[build] for t in trials)
    lines = [json.dumps(t | {"workload": CASES[build]}) for t in trials]
    (tmp_path / "former.jsonl").write_text("\n".join(lines))
    assert kerntune.compile("--db", "former.jsonl", "--require-tuned")["schedules"]["exact"] == 1
