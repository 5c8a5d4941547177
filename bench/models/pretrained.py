"""Trained models from Hugging Face, each with a real input."""

import shutil
from pathlib import Path

import huggingface_hub
import torch
import transformers

from bench.models.torch_export import export
from bench.support.accuracy import Tensor
from examples.classify_photo import load_classifier, load_photo

TEXT = (
    "A compiler that tunes its kernels measures many candidates on the real machine, keeps the "
    "fastest of each, and remembers them for the next time."
)


def export_resnet18(path: Path) -> dict[str, Tensor]:
    network = load_classifier()
    return export(network, load_photo(network, None), path)


def fetch_minilm(path: Path, file: str) -> dict[str, Tensor]:
    repository = "Xenova/all-MiniLM-L6-v2"
    shutil.copyfile(huggingface_hub.hf_hub_download(repository, file), path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    # The padding puts the attention mask to use.
    return dict(tokenizer([TEXT], padding="max_length", max_length=128, return_tensors="np"))


class Logits(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.model(tokens, use_cache=False).logits


class LastHiddenState(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.model(x).last_hidden_state


def export_bert(path: Path) -> dict[str, Tensor]:
    repository = "google-bert/bert-base-uncased"
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    network = LastHiddenState(transformers.AutoModel.from_pretrained(repository)).eval()
    tokens = tokenizer([TEXT * 20], truncation=True, max_length=384, return_tensors="pt").input_ids
    return export(network, tokens, path)


def export_whisper_encoder(path: Path) -> dict[str, Tensor]:
    """Its input is the spectrogram of a rising tone."""
    repository = "openai/whisper-tiny"
    extractor = transformers.AutoFeatureExtractor.from_pretrained(repository)
    network = LastHiddenState(transformers.AutoModel.from_pretrained(repository).encoder).eval()
    seconds = torch.arange(30 * extractor.sampling_rate) / extractor.sampling_rate
    tone = torch.sin(300 * seconds**2).numpy()
    features = extractor(tone, sampling_rate=extractor.sampling_rate, return_tensors="pt")
    return export(network, features.input_features, path)


def export_distilgpt2(path: Path) -> dict[str, Tensor]:
    repository = "distilbert/distilgpt2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    network = Logits(transformers.AutoModelForCausalLM.from_pretrained(repository)).eval()
    return export(network, tokenizer([TEXT], return_tensors="pt").input_ids, path, dynamo=True)
