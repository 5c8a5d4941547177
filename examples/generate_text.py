"""From download to answer: compiles SmolLM2 with Kerntune, and asks it a question.

Needs the kerntune package, transformers, torch and onnxruntime-genai. docs/shapes.md has the idea.
"""

import argparse
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import transformers

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LONGEST_STEP, LONGEST_TEXT = 256, 2304
SETTING: dict[str, Any] = {
    "dim": {
        "batch_size": 1,
        "kv_cache_dim": 64,
        "sequence_length": f"1..{LONGEST_STEP}",
        "past_sequence_length": f"0..{LONGEST_TEXT - 1}",
        "total_sequence_length": f"1..{LONGEST_TEXT}",
    },
    "state": {"present.*": "past_key_values.*"},
}


def export(folder: Path, precision: str) -> Path:
    """With ONNX Runtime GenAI's model builder, unless it is there already."""
    if not (folder / "genai_config.json").exists():
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-m", MODEL]
        options = ["-o", str(folder), "-c", str(folder / "download"), "-p", precision, "-e", "cpu"]
        options += ["--extra_options", "hf_token=false"]
        subprocess.run([*builder, *options], check=True, stdout=sys.stderr)
    return folder / "model.onnx"


def generate(context: Any, prompt: list[int]) -> Iterator[int]:
    """The likeliest token, again and again. The context keeps the keys and values."""
    waiting, seen = prompt, 0
    while True:
        step, waiting = waiting[:LONGEST_STEP], waiting[LONGEST_STEP:]
        seen += len(step)
        inputs = {"input_ids": np.array([step]), "attention_mask": np.ones((1, seen), np.int64)}
        logits = context.run(inputs)["logits"]
        if not waiting:
            waiting = [int(logits[0, -1].argmax())]
            yield waiting[0]


def main() -> None:
    import kerntune  # The benchmarks use the rest of this file with a build of their own.

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", default="Why is the sky blue?")
    parser.add_argument("--precision", choices=["fp32", "int4"], default="fp32")
    parser.add_argument("--time", help="to tune for first, such as 2m")
    options = parser.parse_args()

    model = export(Path(f"smollm2-{options.precision}"), options.precision)
    if options.time:
        kerntune.tune(model, time=options.time, typical={"sequence_length": [1, 64]}, **SETTING)
    context = kerntune.compile(model, **SETTING).load().context()
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    chat = [{"role": "user", "content": options.question}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    for _, token in zip(range(200), generate(context, prompt), strict=False):
        if token == tokenizer.eos_token_id:
            break
        print(tokenizer.decode(token), end="", flush=True)
    print()


if __name__ == "__main__":
    main()
