"""Targets as TVM's users have them: its JSON form and its tags."""

import json

import pytest

ARM = {"kind": "llvm", "mtriple": "aarch64-linux-gnu", "mattr": ["+neon", "+crc"]}
PI = {**ARM, "keys": ["arm_cpu", "cpu"], "mcpu": "cortex-a72", "model": "bcm2711", "tag": ""}
THOR = {"kind": "cuda", "arch": "sm_110a", "max_shared_memory_per_block": 232448, "libs": []}


def resolved(kerntune, target):
    text = json.dumps(target) if isinstance(target, dict) else target
    return kerntune("devices", "--target", text)["target"]


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({**PI, "host": PI, "feature.has_sve": False, "num-cores": 4}, "raspberry-pi-4"),
        ({**ARM, "model": "rk3399", "device": "arm_cpu", "features": {"a": 1}}, "rk3399"),
        ({"kind": "llvm", "mattr": ["+fma", "+avx2"], "fast-math": True, "mcpu": None}, "haswell"),
        ({"kind": "llvm", "model": "it's -l1=0"}, 'llvm -model="it\'s -l1=0"'),
        ({**THOR, "host": "llvm"}, "cuda -arch=sm_110"),
        ({"tag": "nvidia/nvidia-t4", "num-cores": 40}, "cuda -arch=sm_75 -num-cores=40"),
        ("nvidia/nvidia-a100", "sm_80"),
        ("NVIDIA/nvidia-h100", "sm_90"),
        ("nvidia/jetson-agx-orin-64gb", "cuda -arch=sm_87"),
        ("raspberry-pi/4b-aarch64", "raspberry-pi-4"),
        ("arm/pixel2", "snapdragon835"),
        ("aws/cpu/c5.9xlarge", "llvm -mcpu=skylake-avx512 -num-cores=18"),
        ("cuda -arch=sm_90a", "sm_90"),
        ("cuda -arch=sm_100f", "cuda -arch=sm_100"),
        ("llvm -mcpu=cortex-a72 -model=rk3399", "rk3399"),
        ("llvm -mcpu=carmel", "llvm -mcpu=armv8-a -mattr=+fullfp16 -core=carmel"),
        ("llvm -mcpu=armv8-a -model=rk3399", "rk3399"),
    ],
)
def test_their_target_is_ours(kerntune, theirs, ours):
    assert resolved(kerntune, theirs) == resolved(kerntune, ours)


def test_a_target_file_may_hold_json(kerntune):
    text = "\ufeff# Mine\r\n" + json.dumps(PI, indent=2).replace("\n", "\r\n")
    (kerntune.folder / "pi.json").write_bytes(text.encode())
    assert resolved(kerntune, "pi.json") == resolved(kerntune, "raspberry-pi-4")
    assert kerntune.compile("--target", "pi.json")["architecture"] == "armv8-a"


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("{'kind': 'llvm'}", "not valid JSON"),
        ('{"mcpu":"haswell"}', 'needs a "kind"'),
        ('{"kind": "llvm -mcpu=haswell"}', "not a supported kind"),
        ('{"kind": "llvm", "mcup": "haswell"}', "did you mean -mcpu?"),
        ('{"kind": "llvm", "mattr": [["+avx2"]]}', '"mattr" must be'),
        ('{"kind": "llvm", "num-cores": 1.5}', "takes a whole number"),
        pytest.param('{"host": ' * 5000, "not valid JSON", id="deep"),
        pytest.param("{" + " " * 70000, "may have 65536 bytes", id="long"),
        ("nvidia/nvidia-a1000", "did you mean nvidia/nvidia-a100?"),
        ("nvidia/tesla-k80", "from sm_50 on"),
        ("arm/rasp3b", "32-bit Arm"),
        ("qcom/hexagon-v68", "Hexagon"),
        ("targets/mine.target", "there is no target or file"),
        ("cuda -arch=sm_90x", "not an architecture"),
        ("llvm -core=4", "-core takes"),
        ("llvm -core-types=haswell", "-core-types takes"),
    ],
)
def test_a_bad_one_gets_a_remedy(kerntune, target, words):
    assert words in kerntune.error("devices", "--target", target)
