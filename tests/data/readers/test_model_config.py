"""Language models' configurations, written here from the dimensions that their makers published."""

import json
import tarfile

import pytest

from evalkit import InputError
from evalkit.data.readers.model_config import ARCHITECTURES, is_model_config, read_model_config

GIB = 2**30


def model(kind, blocks, hidden, width, heads, key_heads, vocab, **more):
    return {
        "model_type": kind,
        "num_hidden_layers": blocks,
        "hidden_size": hidden,
        "intermediate_size": width,
        "num_attention_heads": heads,
        "num_key_value_heads": key_heads,
        "vocab_size": vocab,
        **more,
    }


def routed(key, experts, topk, **more):
    return {key: experts, "num_experts_per_tok": topk, **more}


LATENT = {"kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128}
LLAMA = model("llama", 32, 4096, 14336, 32, 8, 128256)
MISTRAL = model("mistral", 32, 4096, 14336, 32, 8, 32000)
QWEN = model("qwen2", 28, 3584, 18944, 28, 4, 152064, sliding_window=4096, max_window_layers=21)
GEMMA_2 = model("gemma2", 42, 3584, 14336, 16, 8, 256000)
GEMMA_3 = {
    "architectures": ["Gemma3ForConditionalGeneration"],
    "model_type": "gemma3",
    "text_config": {
        "model_type": "gemma3_text",
        "num_hidden_layers": 34,
        "hidden_size": 2560,
        "intermediate_size": 10240,
        "sliding_window": 1024,
    },
}
GPT_2 = {"model_type": "gpt2", "n_layer": 12, "n_embd": 768, "n_head": 12, "n_positions": 1024}
GPT_OSS = model("gpt_oss", 24, 2880, 2880, 64, 8, 201088) | routed("num_local_experts", 32, 4)
DEEPSEEK = model("deepseek_v3", 61, 7168, 18432, 128, 128, 129280, q_lora_rank=1536, **LATENT)
DEEPSEEK |= routed("n_routed_experts", 256, 8, moe_intermediate_size=2048)
DEEPSEEK |= {"n_shared_experts": 1, "first_k_dense_replace": 3}

# With the published number of parameters, in billions.
PUBLISHED = {
    "Llama-3.2-1B": (
        model("llama", 16, 2048, 8192, 32, 8, 128256, tie_word_embeddings=True),
        1.236,
    ),
    "Mistral-7B": (MISTRAL, 7.24),
    "Mixtral-8x22B": (
        model("mixtral", 56, 6144, 16384, 48, 8, 32000) | routed("num_local_experts", 8, 2),
        141,
    ),
    "Qwen2.5-7B": (QWEN, 7.61),
    "Qwen1.5-MoE-A2.7B": (
        model("qwen2_moe", 24, 2048, 5632, 16, 16, 151936, shared_expert_intermediate_size=5632)
        | routed("num_experts", 60, 4, moe_intermediate_size=1408),
        14.3,
    ),
    "Qwen3-4B": (model("qwen3", 36, 2560, 9728, 32, 8, 151936, tie_word_embeddings=True), 4.02),
    "Qwen3-235B-A22B": (
        model("qwen3_moe", 94, 4096, 12288, 64, 4, 151936, head_dim=128)
        | routed("num_experts", 128, 8, moe_intermediate_size=1536),
        235,
    ),
    "Phi-3-mini": (model("phi3", 32, 3072, 8192, 32, 32, 32064), 3.82),
    "Phi-3.5-MoE": (
        model("phimoe", 32, 4096, 6400, 32, 8, 32064) | routed("num_local_experts", 16, 2),
        41.9,
    ),
    "Gemma-7B": (model("gemma", 28, 3072, 24576, 16, 16, 256000), 8.54),
    "Gemma-2-9B": (GEMMA_2, 9.24),
    "Gemma-3-4B, without its encoder": (GEMMA_3, 3.209 + 0.675),
    "GPT-2": (GPT_2 | {"vocab_size": 50257}, 0.1244),
    "Pythia-6.9B": (model("gpt_neox", 32, 4096, 16384, 32, None, 50432), 6.857),
    "gpt-oss-20b": (GPT_OSS, 20.91),
    "DeepSeek-V2-Lite": (
        model("deepseek_v2", 27, 2048, 10944, 16, 16, 102400, q_lora_rank=None, **LATENT)
        | routed("n_routed_experts", 64, 6, moe_intermediate_size=1408)
        | {"n_shared_experts": 2, "first_k_dense_replace": 1},
        15.7,
    ),
    "DeepSeek-V3": (DEEPSEEK, 671),
}


@pytest.fixture
def read(tmp_path):
    def read(values, precision=None):
        (tmp_path / "config.json").write_text(json.dumps(values))
        return read_model_config(tmp_path / "config.json", precision)[0]

    return read


@pytest.mark.parametrize("name", PUBLISHED)
def test_parameters_are_the_published_ones(read, name):
    values, billions = PUBLISHED[name]
    assert read(values).parameters() == pytest.approx(billions * 1e9, rel=0.005)


def test_every_architecture_has_a_published_model(read):
    checked = {read(values).name for values, _ in PUBLISHED.values()}
    assert checked == {architecture.name for architecture in ARCHITECTURES.values()}


def test_the_real_configurations_give_their_published_counts(shared_data, tmp_path):
    with tarfile.open(shared_data / "llm-layers.tar.xz") as archive:  # no dataset downloads them
        configs = [member for member in archive if "/configs/model/" in member.name]
        archive.extractall(tmp_path, configs, filter="data")
    paths = tmp_path.glob("casys-kaist/*/*/configs/model/*/*.json")
    found = {path.stem: read_model_config(path)[0].parameters() / 1e9 for path in paths}
    published = {
        "Llama-3.1-8B": 8.03,
        "Llama-3.1-70B": 70.6,
        "Qwen3-32B": 32.8,
        "Qwen3-30B-A3B-Instruct-2507": 30.5,
        "Mixtral-8x7B-v0.1": 46.7,
    }
    assert found == pytest.approx(published, rel=0.002)


@pytest.mark.parametrize(
    ("values", "windows"),
    [
        (LLAMA | {"sliding_window": 512}, [0] * 32),
        (MISTRAL, [4096] * 32),
        (MISTRAL | {"sliding_window": None}, [0] * 32),
        (QWEN | {"use_sliding_window": False}, [0] * 28),
        (QWEN | {"use_sliding_window": True}, [0] * 21 + [4096] * 7),
        (GEMMA_2, [4096, 0] * 21),
        (GEMMA_3, ([1024] * 5 + [0]) * 5 + [1024] * 4),
        (GPT_OSS | {"layer_types": ["full_attention", "sliding_attention"] * 12}, [0, 128] * 12),
    ],
)
def test_sliding_windows_are_in_the_right_blocks(read, values, windows):
    assert list(read(values).windows) == windows


def test_the_cache_has_its_known_size(read):
    assert read(LLAMA).cached_bytes(1, 8192) == GIB  # 128 KiB a token
    assert read(MISTRAL).cached_bytes(3, 32768) == 3 * GIB / 2  # only the window is kept
    assert read(DEEPSEEK).cached_bytes(1, 1) == 70_272  # Zhao et al., 2025, table 1


W8A8 = {"weights": {"num_bits": 8, "type": "int"}, "input_activations": {"num_bits": 8}}


@pytest.mark.parametrize(
    ("values", "quantisation", "arithmetic", "checkpoint_gb"),
    [
        (LLAMA, {"quant_method": "awq", "bits": 4, "group_size": 128}, "bf16", 5.73),
        (LLAMA, {"quant_method": "gptq", "bits": 4, "group_size": 128}, "bf16", 5.73),
        (LLAMA, {"quant_method": "fp8", "ignored_layers": ["lm_head"]}, "fp8", 9.08),
        (LLAMA, {"quant_method": "compressed-tensors", "config_groups": {"0": W8A8}}, "int8", 9.08),
        (
            GPT_OSS,
            {
                "quant_method": "mxfp4",
                "modules_to_not_convert": ["model.layers.*.self_attn", "model.layers.*.mlp.router"],
            },
            "bf16",
            13.76,
        ),
    ],
)
def test_quantised_weights_take_what_their_checkpoints_do(
    read, values, quantisation, arithmetic, checkpoint_gb
):
    decoder = read(values | {"quantization_config": quantisation}, "bf16")
    assert decoder.weight_bytes() == pytest.approx(checkpoint_gb * 1e9, rel=0.005)
    assert decoder.feed_forward_format.precision == arithmetic


def test_a_precision_replaces_the_files_own(read):
    assert read(LLAMA | {"torch_dtype": "float32"}).weight_bytes() == pytest.approx(16.06e9, 1e-3)
    assert read(LLAMA, "fp32").weight_bytes() == pytest.approx(32.12e9, 1e-3)
    unknown = LLAMA | {"quantization_config": {"quant_method": "bitsandbytes"}}
    assert read(unknown, "int4").weight_bytes() == pytest.approx(5.73e9, 0.005)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"model_type": "mamba", "architectures": ["MambaForCausalLM"]}, "MambaForCausalLM"),
        ({"model_type": "jamba", "architectures": ["LlamaForCausalLM"]}, "jamba"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "LlamaForSequenceClassification"),
        ({"text_config": {"model_type": "mllama_text_model"}}, "mllama_text_model"),
        ({"model_type": None}, 'no "model_type"'),
        ({"num_local_experts": 8}, "num_local_experts"),
        ({"layer_types": ["linear_attention"] * 32}, "linear_attention"),
        ({"layer_types": ["full_attention"]}, '32 layers, but 1 "layer_types"'),
        ({"quantization_config": {"quant_method": "bitsandbytes"}}, "bitsandbytes"),
        (
            {"quantization_config": {"quant_method": "fp8", "ignored_layers": ["mlp.gate_proj"]}},
            "leaves out",
        ),
        (DEEPSEEK | {"kv_lora_rank": 256}, "kv_lora_rank"),
        ({"hidden_size": None}, 'no "hidden_size"'),
        ({"hidden_size": "large"}, '"hidden_size" is "large"'),
        ({"num_hidden_layers": 0}, '"num_hidden_layers" is 0'),
        ({"vocab_size": float("nan")}, '"vocab_size" is NaN'),
        ({"num_key_value_heads": 5}, "cannot share 5"),
    ],
)
def test_what_cannot_be_described_is_refused_by_name(read, changes, named):
    with pytest.raises(InputError, match=r"config\.json: ") as refusal:
        read(LLAMA | changes)
    assert named in str(refusal.value)


def test_a_configuration_is_known_by_its_keys_in_any_encoding(tmp_path):
    path = tmp_path / "mine.json"
    path.write_text(json.dumps(LLAMA), "utf-16")
    assert is_model_config(path)
    assert read_model_config(path)[0].blocks == 32
    path.write_text(json.dumps([{"kernel": "lm_head", "vocab_size": 32000, "time_s": 1e-3}]))
    assert not is_model_config(path)
    path.write_text('{\n"vocab_size": 32000,\n')
    with pytest.raises(InputError, match="line 3: not valid JSON"):
        read_model_config(path)
