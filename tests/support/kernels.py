"""T1 specifications of small kernels."""

import json

SCALE = """
void scale(float *y, const float *x, float factor, int n) {
  for (int first = 0; first < n; first += STEP)
    for (int i = first; i < first + STEP && i < n; i++) y[i] = factor * x[i];
}
"""


def vector(name, access, fill="Constant", **more):
    size = {"MemoryType": "Vector", "Size": "ProblemSize[0]"}
    return {"Name": name, "Type": "float", "AccessType": access, "FillType": fill} | size | more


def scalar(name, kind, value):
    return {"Name": name, "Type": kind, "MemoryType": "Scalar", "FillValue": value}


def specification(values, conditions=(), **kernel):
    arguments = [vector("y", "WriteOnly"), vector("x", "ReadOnly", "Random")]
    arguments += [scalar("factor", "float", 1.5), scalar("n", "int32", "ProblemSize[0]")]
    usual = {"Language": "C", "KernelName": "scale", "KernelFile": "kernel.txt"}
    return {
        "ConfigurationSpace": {
            "TuningParameters": [{"Name": name, "Values": text} for name, text in values.items()],
            "Conditions": [{"Expression": text} for text in conditions],
        },
        "KernelSpecification": usual | {"ProblemSize": [1000], "Arguments": arguments} | kernel,
    }


def write_kernel(folder, source, *space, **kernel):
    (folder / "kernel.txt").write_text(source)
    (folder / "spec.json").write_text(json.dumps(specification(*space, **kernel)))
    return "spec.json"


def outcomes(trials, name):
    """Of each value of one parameter: its outcome and its message."""
    return {json.loads(t["schedule"])[name]: (t["outcome"], t["message"]) for t in trials}
