"""SmolLM2 as a GGUF file for llama.cpp. It is downloaded and converted once."""

import json
from pathlib import Path

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
_FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]


def small_model(folder):
    model = folder / "smollm2-135m-instruct-q8.gguf"
    if not model.exists():
        from huggingface_hub import hf_hub_download

        source = folder / "smollm2-135m-instruct"
        for name in _FILES:
            hf_hub_download(REPOSITORY, name, local_dir=source)
        draft = model.with_suffix(".draft")
        _convert(source, draft)
        draft.replace(model)
    return model


def _convert(source: Path, target: Path):
    import gguf

    config = json.loads((source / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, "llama")
    _describe(writer, config)
    _add_vocabulary(writer, source)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, weights in _tensors(source / "model.safetensors"):
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring rows of a head, and transformers its two halves.
            halves = weights.reshape(count, 2, -1, weights.shape[1])
            weights = halves.swapaxes(1, 2).reshape(weights.shape)
        kind = gguf.GGMLQuantizationType["Q8_0" if weights.ndim > 1 else "F32"]
        known_as = names.get_name(name, try_suffixes=(".weight",))
        writer.add_tensor(known_as, gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _describe(writer, config):
    for add, key in (
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_rope_freq_base, "rope_theta"),
    ):
        add(config[key])


def _add_vocabulary(writer, source):
    import gguf

    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    added = {it["content"] for it in tokenizer["added_tokens"]}
    kinds = [gguf.TokenType["CONTROL" if it in added else "NORMAL"] for it in tokens]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer)


def _tensors(file):
    """A safetensors file is the length of a JSON index, that index, and the bytes."""
    import gguf
    import numpy

    content = numpy.memmap(file, numpy.uint8, "r")
    start = 8 + int.from_bytes(content[:8], "little")
    index = json.loads(bytes(content[8:start]))
    index.pop("__metadata__", None)
    for name, entry in index.items():
        assert entry["dtype"] == "BF16"
        first, last = (start + it for it in entry["data_offsets"])
        raw = numpy.asarray(content[first:last])
        yield name, gguf.dequantize(raw, gguf.GGMLQuantizationType.BF16).reshape(entry["shape"])
