"""llama.cpp on a Llama-like model in Q4_0, through its own benchmark."""

import json
from pathlib import Path

import gguf
import transformers

from bench.models.networks import cache_directory
from bench.support.process import Argument, execute

PROGRAMS = cache_directory().parent / "llama-cpp" / "bin"


def write_gguf(repository: str, path: Path) -> None:
    """For timing alone: it has no vocabulary, and keeps PyTorch's order of the rotated features."""
    network = transformers.AutoModelForCausalLM.from_pretrained(repository).float()
    config, writer = network.config, gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, tensor in network.named_parameters():
        writer.add_tensor(names.get_name(name, (".weight",)), tensor.detach().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class LlamaCpp:
    name = "llama.cpp"

    def __init__(self, repository: str, folder: Path, threads: int, program: Path | None) -> None:
        self._path, self._threads = folder / "q4_0.gguf", threads
        self._program = program or PROGRAMS / "llama-bench"
        if not self._path.exists():
            whole = folder / "f32.gguf"
            write_gguf(repository, whole)
            execute([PROGRAMS / "llama-quantize", whole, self._path, "Q4_0"])
            whole.unlink()

    def token_ms(self, context: int, tokens: int) -> float:
        options: list[Argument] = ["-t", self._threads, "-p", 0, "-r", 2]
        options += ["-n", tokens, "-d", context]
        output = execute([self._program, "-m", self._path, *options, "-o", "json"])
        return 1000 / float(max(json.loads(output)[0]["samples_ts"]))
