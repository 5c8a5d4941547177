"""From download to label: compiles a pretrained ResNet-18 with Kerntune, and shows it a photo.

Needs timm, onnx and scikit-image. docs/example.md walks through it.
"""

import argparse
import shlex
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import PIL.Image
import skimage.data
import timm
import torch

MODEL = "hf_hub:timm/resnet18.a1_in1k"
BUILD = Path(__file__).resolve().parent.parent / "build"


def load_classifier() -> torch.nn.Module:
    return timm.create_model(MODEL, pretrained=True).eval()


def load_photo(network: torch.nn.Module, path: Path | None) -> torch.Tensor:
    """Cropped and normalised as the network was trained. Without a path it is Chelsea the cat."""
    photo = PIL.Image.open(path) if path else PIL.Image.fromarray(skimage.data.chelsea())
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    return transform(photo.convert("RGB")).unsqueeze(0)


def run(*command: str | Path) -> None:
    print("$", shlex.join(map(str, command)), flush=True)
    if subprocess.run(command, check=False).returncode != 0:
        sys.exit(1)


def main() -> None:
    parser = argparse.ArgumentParser(description="Label a photo with a pretrained ResNet-18.")
    add = parser.add_argument
    add("photo", type=Path, nargs="?", help="default: scikit-image's photo of a cat")
    add("--folder", type=Path, default=BUILD / "example", help="for the files that it writes")
    add("--target", default="host", help="default: %(default)s")
    add("--time", help="tune for this long first, such as 2m")
    add("--kerntune", default=BUILD / "kerntune", help="default: build/kerntune")
    options = parser.parse_args()
    folder = options.folder
    folder.mkdir(parents=True, exist_ok=True)
    model, photo, artifact = folder / "resnet18.onnx", folder / "photo.npy", folder / "resnet18.ktm"

    network = load_classifier()
    pixels = load_photo(network, options.photo)
    np.save(photo, pixels.numpy())
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.onnx.export(network, (pixels,), str(model), input_names=["input"], dynamo=False)

    common = [model, "--target", options.target, "--db", folder / "kerntune.db"]
    if options.time:
        run(options.kerntune, "tune", *common, "--time", options.time)
    run(options.kerntune, "compile", *common, "-o", artifact)
    run(options.kerntune, "run", artifact, "--input", f"input={photo}", "--output-dir", folder)

    best = torch.from_numpy(np.load(folder / "output_0.npy"))[0].softmax(0).topk(3)
    names = timm.data.ImageNetInfo()
    for share, index in zip(best.values.tolist(), best.indices.tolist(), strict=True):
        print(f"{share:6.1%}  {names.index_to_description(index)}")


if __name__ == "__main__":
    main()
