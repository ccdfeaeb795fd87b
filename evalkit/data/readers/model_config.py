"""Read the ``config.json`` of a Hugging Face language model, as the dimensions of a ``Decoder``.

The keys do not say everything: whether a feed-forward network is gated, or which blocks have a
sliding window, is in the architecture's code. So only the architectures in ``ARCHITECTURES`` are
read. To add one, give it an entry there, and a row in docs/unrun-models.md.
"""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from evalkit._support.errors import InputError, listing
from evalkit.data.findings import Finding
from evalkit.data.readers.files import MAX_LINE, open_text
from evalkit.hardware.precisions import precision_name
from evalkit.operators.attention import MLA_HEAD_DIM, MLA_LATENT_DIM, MLA_ROTARY_DIM
from evalkit.operators.decoder import Decoder, Experts, WeightFormat
from evalkit.operators.operator import ELEMENT_BYTES

CONFIG_NAME = "config.json"

_START_CHARACTERS = 2**16
_CONFIG_KEY = re.compile(
    r'"(?:architectures"\s*:\s*\[|transformers_version"|text_config"|(?:vocab_size|n_embd)"\s*:\s*\d)'
)
_LARGEST_DIMENSION = 2**31
_MOST_BLOCKS = 10_000
_EXPERT_COUNTS = ("num_local_experts", "num_experts", "n_routed_experts")
_TRY_A_TRACE = "Record a PyTorch trace of it on the meta device, and give that instead."

_BITS_PER_BYTE = 8
_SCALE_BYTES = 2  # a group of quantised weights shares one 16-bit scale
_USUAL_GROUP = 128
_MXFP4_BYTES = 17 / 32  # 32 values of four bits share a scale of eight
# Modules that are never quantised here, or that the decoder does not have.
_UNQUANTISED_ANYWAY = re.compile(
    r"lm_head|embed|norm|router|(?:\.|_expert_|^)gate(?!_)|score_correction|eh_proj|"
    r"vis(?:ion|ual)|audio|projector"
)
_ALL_ATTENTION = re.compile(r"\D*self_attn[.*$]*")


@dataclass(frozen=True)
class _Config:
    """The keys of a configuration, with checked access to them."""

    path: Path
    values: Mapping[str, Any]

    def size(self, key: str, default: int | None = None, least: int = 1) -> int:
        """Return a whole number. A key that is missing or null is an error, without a default."""
        value = self.values.get(key)
        if value is None:
            if default is None:
                raise self.error(f'has no "{key}". Give the model\'s whole configuration.')
            return default
        if isinstance(value, str) and re.fullmatch("[0-9]{1,10}", value):
            value = int(value)
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        if not is_number or not least <= value < _LARGEST_DIMENSION or value % 1:
            raise self.error(
                f'"{key}" is {_quoted(value)}. It must be a whole number, from {least} up.'
            )
        return int(value)

    def optional(self, key: str) -> int:
        """Return a whole number that is 0 if it is missing or null."""
        return self.size(key, 0, least=0)

    def flag(self, key: str) -> bool:
        value = self.values.get(key)
        if value not in (None, True, False):
            raise self.error(f'"{key}" is {_quoted(value)}. It must be true or false.')
        return bool(value)

    def items(self, key: str) -> list[Any]:
        value = self.values.get(key) or []
        if not isinstance(value, list):
            raise self.error(f'"{key}" is {_quoted(value)}. It must be a list.')
        return value

    def section(self, key: str) -> "_Config":
        value = self.values.get(key) or {}
        if not isinstance(value, dict):
            raise self.error(f'"{key}" is {_quoted(value)}. It must be an object.')
        return _Config(self.path, value)

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.path}: {cause}")


def _quoted(value: Any) -> str:
    return json.dumps(value)[:60]


# Which blocks have a sliding window, where the configuration has no `layer_types`


def _never(config: _Config, block: int) -> bool:
    return False


def _always(config: _Config, block: int) -> bool:
    return True


def _every_other(config: _Config, block: int) -> bool:
    return block % 2 == 0


def _between_global_blocks(config: _Config, block: int) -> bool:
    period = config.size("sliding_window_pattern", config.size("_sliding_window_pattern", 6))
    return (block + 1) % period != 0


def _upper_blocks(config: _Config, block: int) -> bool:
    return config.flag("use_sliding_window") and block >= config.size("max_window_layers", least=0)


def _unless_asked(config: _Config, block: int) -> bool:
    if config.flag("use_sliding_window"):  # versions of `transformers` disagree on the blocks
        raise config.error('uses a sliding window, and does not say where. Add "layer_types".')
    return False


# Mixtures of experts


def _experts_everywhere(config: _Config, blocks: int) -> Experts:
    return Experts(
        blocks,
        config.size("num_local_experts"),
        config.size("num_experts_per_tok", config.optional("experts_per_token") or None),
        config.size("intermediate_size"),
    )


def _qwen_experts(config: _Config, blocks: int) -> Experts:
    step = config.size("decoder_sparse_step", 1)
    dense = config.items("mlp_only_layers")
    return Experts(
        sum((block + 1) % step == 0 and block not in dense for block in range(blocks)),
        config.size("num_experts", config.optional("num_local_experts") or None),
        config.size("num_experts_per_tok"),
        config.size("moe_intermediate_size"),
        config.optional("shared_expert_intermediate_size"),
    )


def _deepseek_experts(config: _Config, blocks: int) -> Experts:
    first = config.size("first_k_dense_replace", least=0)
    step = config.size("moe_layer_freq", 1)
    width = config.size("moe_intermediate_size")
    return Experts(
        sum(block % step == 0 for block in range(first, blocks)),
        config.size("n_routed_experts"),
        config.size("num_experts_per_tok"),
        width,
        config.optional("n_shared_experts") * width,
    )


@dataclass(frozen=True)
class Architecture:
    """What an architecture's code fixes, and its configuration does not say.

    Attributes
    ----------
    name
        Its class in ``transformers``.
    defaults
        The value that ``transformers`` gives a key which the file leaves out. None means the usual
        rule, such as a key head for each query head.
    text_defaults
        More such values, for a ``text_config``, which is saved without the keys that have them.
    own_keys
        Its own name for a standard key.
    is_sliding
        Tells whether a block has a sliding window.
    experts
        Reads its mixture of experts.
    """

    name: str
    defaults: Mapping[str, Any] = field(default_factory=dict)
    text_defaults: Mapping[str, Any] = field(default_factory=dict)
    own_keys: Mapping[str, str] = field(default_factory=dict)
    is_sliding: Callable[[_Config, int], bool] = _never
    experts: Callable[[_Config, int], Experts] | None = None
    is_gated: bool = True
    has_head_norms: bool = False
    has_output_norms: bool = False
    has_latent_attention: bool = False
    has_learned_positions: bool = False


_UNGROUPED = {"num_key_value_heads": None}
_GEMMA = {"head_dim": 256, "tie_word_embeddings": True}
_SIZES_OF_7B = {
    "vocab_size": 32_000,
    "hidden_size": 4096,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
}

# By `model_type`
ARCHITECTURES = {
    "llama": Architecture(
        "LlamaForCausalLM", _UNGROUPED, _SIZES_OF_7B | {"intermediate_size": 11_008}
    ),
    "mistral": Architecture(
        "MistralForCausalLM",
        {"sliding_window": 4096, "num_key_value_heads": 8},
        _SIZES_OF_7B | {"intermediate_size": 14_336},
        is_sliding=_always,
    ),
    "mixtral": Architecture("MixtralForCausalLM", is_sliding=_always, experts=_experts_everywhere),
    "qwen2": Architecture("Qwen2ForCausalLM", is_sliding=_upper_blocks),
    "qwen2_moe": Architecture(
        "Qwen2MoeForCausalLM", is_sliding=_unless_asked, experts=_qwen_experts
    ),
    "qwen3": Architecture(
        "Qwen3ForCausalLM", {"head_dim": 128}, is_sliding=_upper_blocks, has_head_norms=True
    ),
    "qwen3_moe": Architecture(
        "Qwen3MoeForCausalLM", is_sliding=_unless_asked, experts=_qwen_experts, has_head_norms=True
    ),
    "phi3": Architecture("Phi3ForCausalLM", _UNGROUPED, is_sliding=_always),
    "phimoe": Architecture("PhiMoEForCausalLM", is_sliding=_always, experts=_experts_everywhere),
    "gemma": Architecture("GemmaForCausalLM", _GEMMA),
    "gemma2": Architecture(
        "Gemma2ForCausalLM",
        _GEMMA | {"sliding_window": 4096},
        is_sliding=_every_other,
        has_output_norms=True,
    ),
    "gemma3_text": Architecture(
        "Gemma3ForCausalLM",
        _GEMMA | {"sliding_window": 4096},
        {"vocab_size": 262_208, "num_attention_heads": 8, "num_key_value_heads": 4},
        is_sliding=_between_global_blocks,
        has_head_norms=True,
        has_output_norms=True,
    ),
    "gpt2": Architecture(
        "GPT2LMHeadModel",
        _UNGROUPED | {"tie_word_embeddings": True},
        own_keys={
            "hidden_size": "n_embd",
            "num_hidden_layers": "n_layer",
            "num_attention_heads": "n_head",
            "intermediate_size": "n_inner",
            "max_position_embeddings": "n_positions",
        },
        is_gated=False,
        has_learned_positions=True,
    ),
    "gpt_neox": Architecture("GPTNeoXForCausalLM", _UNGROUPED, is_gated=False),
    "gpt_oss": Architecture(
        "GptOssForCausalLM",
        {"head_dim": 64, "sliding_window": 128},
        is_sliding=_every_other,
        experts=_experts_everywhere,
    ),
    "deepseek_v2": Architecture(
        "DeepseekV2ForCausalLM", _UNGROUPED, experts=_deepseek_experts, has_latent_attention=True
    ),
    "deepseek_v3": Architecture(
        "DeepseekV3ForCausalLM", _UNGROUPED, experts=_deepseek_experts, has_latent_attention=True
    ),
}
# Types whose decoder is that of another type.
SAME_DECODER = {
    "kimi_k2": "deepseek_v3",
    "qwen2_vl": "qwen2",
    "qwen2_vl_text": "qwen2",
    "qwen2_5_vl": "qwen2",
    "qwen2_5_vl_text": "qwen2",
    "qwen3_vl_text": "qwen3",
    "qwen3_vl_moe_text": "qwen3_moe",
}


def is_model_config(path: Path) -> bool:
    """Tell whether a file is a model's configuration, by its name or its keys."""
    if ".json" not in path.name.lower():
        return False
    with open_text(path) as file:
        start = file.read(_START_CHARACTERS)
    if '"traceEvents"' in start:
        return False
    is_object = start.lstrip().startswith("{")
    return path.name == CONFIG_NAME or (is_object and _CONFIG_KEY.search(start) is not None)


def read_model_config(path: Path, precision: str | None = None) -> tuple[Decoder, list[Finding]]:
    """Read a decoder, and warn of any part of the model that it leaves out.

    A ``precision`` of 16 bits or more is that of everything that the file does not quantise. A
    narrower one quantises the projections, in place of the file's own quantisation.
    """
    whole = _Config(path, _parse(path))
    has_text_config = "text_config" in whole.values
    text = whole.section("text_config") if has_text_config else whole
    is_multimodal = has_text_config or "vision_config" in whole.values
    architecture = _architecture(whole, text, is_multimodal)

    inherited = ("tie_word_embeddings", "quantization_config", "torch_dtype", "dtype")
    values = {
        **architecture.defaults,
        **(architecture.text_defaults if has_text_config else {}),
        **{key: whole.values[key] for key in inherited if key in whole.values},
        **text.values,
    }
    decoder = _decoder(_Config(path, values), architecture, precision)
    if not is_multimodal:
        return decoder, []
    wording = (
        "{path}: only the language model is counted. The encoders of images or sound need more "
        "time and memory. Count their tokens in --prompt."
    )
    return decoder, [Finding.of("text-only", wording, "warning", path=path)]


def _parse(path: Path) -> dict[str, Any]:
    with open_text(path) as file:
        text = file.read(MAX_LINE)
    advice = "Download the model's config.json again, as a raw file."
    try:
        values = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}: not valid JSON ({error.msg}). {advice}"
        ) from None
    except (RecursionError, ValueError):  # too deep, or a number of thousands of digits
        values = None
    if not isinstance(values, dict):
        raise InputError(f"{path}: is not a model's configuration. {advice}")
    return values


def _architecture(whole: _Config, text: _Config, is_multimodal: bool) -> Architecture:
    """Find the decoder's architecture, or refuse the model by its name."""
    classes = [str(name) for name in whole.items("architectures")]
    by_class = {known.name.lower(): known for known in ARCHITECTURES.values()}
    kind = text.values.get("model_type")
    if kind:
        found = ARCHITECTURES.get(SAME_DECODER.get(str(kind), str(kind)))
    elif classes:
        found = by_class.get(classes[0].lower())
    else:
        raise whole.error(
            'has no "model_type" or "architectures", so its architecture is not known. Give the '
            "config.json of a Hugging Face model."
        )

    names = [*classes, *([f"model_type {_quoted(kind)}"] if kind else [])]
    refusal = f"evalkit cannot describe this architecture: {listing(names, 3)}."
    if found is None:
        known = listing(ARCHITECTURES, len(ARCHITECTURES))
        raise whole.error(f"{refusal} It knows {known}. {_TRY_A_TRACE}")
    # Another class of a known type has another head or other blocks, as a classifier does.
    if classes and not is_multimodal and found.name.lower() not in map(str.lower, classes):
        raise whole.error(f"{refusal} Of that type it knows only {found.name}. {_TRY_A_TRACE}")
    extras = [key for key in ("is_encoder_decoder", "add_cross_attention") if text.flag(key)]
    if found.experts is None:
        extras += [key for key in _EXPERT_COUNTS if text.optional(key) > 1]
    if not found.has_latent_attention and text.values.get("kv_lora_rank"):
        extras.append("kv_lora_rank")
    if extras:
        raise whole.error(f'{refusal} It has "{extras[0]}", unlike {found.name}. {_TRY_A_TRACE}')
    return found


def _decoder(config: _Config, architecture: Architecture, precision: str | None) -> Decoder:
    def key(standard: str) -> str:
        return architecture.own_keys.get(standard, standard)

    hidden = config.size(key("hidden_size"))
    heads = config.size(key("num_attention_heads"))
    blocks = config.size(key("num_hidden_layers"))
    if blocks > _MOST_BLOCKS:
        raise config.error(f'"{key("num_hidden_layers")}" is {blocks:,}, which no model has.')
    key_heads, head_dim = _head_sizes(config, hidden, heads, architecture)
    experts = architecture.experts(config, blocks) if architecture.experts else None
    if experts and experts.topk > experts.total:
        raise config.error(f"routes a token to {experts.topk} of {experts.total} experts.")
    usual_width = 4 * hidden if "intermediate_size" in architecture.own_keys else None
    positions = key("max_position_embeddings")
    stretch = config.section("rope_scaling").values.get("factor")

    activations = _activation_precision(config, precision)
    decoder = Decoder(
        name=architecture.name,
        vocab_size=config.size("vocab_size"),
        hidden_size=hidden,
        intermediate_size=config.size(key("intermediate_size"), usual_width),
        num_heads=heads,
        num_key_value_heads=key_heads,
        head_dim=head_dim,
        windows=_windows(config, architecture, blocks),
        query_rank=_query_rank(config) if architecture.has_latent_attention else None,
        experts=experts,
        is_gated=architecture.is_gated,
        is_tied=config.flag("tie_word_embeddings"),
        has_head_norms=architecture.has_head_norms,
        has_output_norms=architecture.has_output_norms,
        learned_positions=config.size(positions) if architecture.has_learned_positions else 0,
        longest_context=0 if stretch else config.optional(positions),
        precision=activations,
        attention_format=WeightFormat.of(activations),
        feed_forward_format=WeightFormat.of(activations),
        cache_bytes=ELEMENT_BYTES[activations],
    )
    if precision is not None and precision != activations:
        is_weight_only = precision == "int4"
        weights = (
            _grouped_integers(activations, 4) if is_weight_only else WeightFormat.of(precision)
        )
        return replace(decoder, attention_format=weights, feed_forward_format=weights)
    return _quantised(decoder, config)


def _head_sizes(
    config: _Config, hidden: int, heads: int, architecture: Architecture
) -> tuple[int, int]:
    """Return the number of key and value heads, and the width of a head."""
    if architecture.has_latent_attention:
        return heads, int(MLA_HEAD_DIM)
    usual_key_heads = heads if "num_key_value_heads" in config.values else None
    key_heads = config.size("num_key_value_heads", usual_key_heads)
    if heads % key_heads:
        raise config.error(f"its {heads} heads cannot share {key_heads} key and value heads.")
    return key_heads, config.size("head_dim", None if hidden % heads else hidden // heads)


def _query_rank(config: _Config) -> int:
    """Return the compressed width of MLA's queries. Refuse heads unlike the ``mla`` operator's."""
    known = {
        "kv_lora_rank": MLA_LATENT_DIM,
        "qk_nope_head_dim": MLA_HEAD_DIM,
        "qk_rope_head_dim": MLA_ROTARY_DIM,
        "v_head_dim": MLA_HEAD_DIM,
    }
    for key, size in known.items():
        if config.size(key) != size:
            raise config.error(
                f'evalkit cannot describe latent attention (MLA) whose "{key}" is not {size:.0f}. '
                f"{_TRY_A_TRACE}"
            )
    return config.size("q_lora_rank", 0 if "q_lora_rank" in config.values else None)


def _windows(config: _Config, architecture: Architecture, blocks: int) -> tuple[int, ...]:
    """Give each block's sliding window, or 0."""
    kinds = config.items("layer_types")
    if not kinds:
        window = config.optional("sliding_window")
        return tuple(window * architecture.is_sliding(config, block) for block in range(blocks))
    for kind in kinds:
        if kind not in ("full_attention", "sliding_attention"):
            raise config.error(
                f"evalkit cannot describe a layer of the type {_quoted(kind)}. {_TRY_A_TRACE}"
            )
    if len(kinds) != blocks:
        raise config.error(f'has {blocks} layers, but {len(kinds)} "layer_types". Correct one.')
    return tuple(0 if kind == "full_attention" else config.size("sliding_window") for kind in kinds)


def _activation_precision(config: _Config, precision: str | None) -> str:
    """Choose the precision of what is not quantised. Weights in fp32 are served in 16 bits."""
    if precision is not None and ELEMENT_BYTES[precision] >= ELEMENT_BYTES["bf16"]:
        return "fp32" if precision == "tf32" else precision
    saved = config.values.get("dtype") or config.values.get("torch_dtype")
    return "fp16" if precision_name(saved) == "fp16" else "bf16"


# Quantised models


def _quantised(decoder: Decoder, config: _Config) -> Decoder:
    """Apply the configuration's own quantisation, if it has any."""
    quantisation = config.section("quantization_config")
    if not quantisation.values:
        quantisation = config.section("compression_config")
    if not quantisation.values:
        return decoder
    method = quantisation.values.get("quant_method")
    refusal = (
        f"evalkit cannot describe the quantisation {_quoted(method or 'with no quant_method')}"
    )
    advice = "Give --precision fp8, int8, fp4 or int4, to quantise every projection that way."
    weights = _weight_format(quantisation, decoder.precision)
    if weights is None:
        raise config.error(f"{refusal}. {advice}")

    lists = ("modules_to_not_convert", "ignored_layers", "ignore")
    skipped = [str(name) for key in lists for name in quantisation.items(key)]
    skipped = [name for name in skipped if not _UNQUANTISED_ANYWAY.search(name)]
    for name in skipped:
        if not _ALL_ATTENTION.fullmatch(name):
            raise config.error(f"{refusal}, which leaves out {_quoted(name)}. {advice}")
    keeps_attention = bool(skipped) or method == "mxfp4"
    cache_bits = quantisation.section("kv_cache_scheme").optional("num_bits")
    return replace(
        decoder,
        attention_format=decoder.attention_format if keeps_attention else weights,
        feed_forward_format=weights,
        cache_bytes=cache_bits / _BITS_PER_BYTE or decoder.cache_bytes,
    )


def _weight_format(quantisation: _Config, activations: str) -> WeightFormat | None:
    """Give the format of the quantised projections, or None if the method is not understood."""
    values = quantisation.values
    method = str(values.get("quant_method")).lower()
    if method in ("fp8", "fbgemm_fp8"):
        return WeightFormat.of("fp8")
    if method == "mxfp4":
        return WeightFormat(activations, _MXFP4_BYTES)
    if method in ("awq", "gptq") and not values.get("dynamic") and not values.get("lm_head"):
        group = quantisation.size("group_size", _USUAL_GROUP, least=-1)
        return _grouped_integers(activations, quantisation.size("bits"), group)
    groups = quantisation.section("config_groups")
    is_dense = quantisation.section("sparsity_config").values.get("format", "dense") == "dense"
    if method != "compressed-tensors" or len(groups.values) != 1 or not is_dense:
        return None

    scheme = groups.section(next(iter(groups.values)))
    if scheme.items("targets") not in ([], ["Linear"]):
        return None
    weights = scheme.section("weights")
    bits = weights.size("num_bits")
    input_bits = scheme.section("input_activations").optional("num_bits")
    if not input_bits:
        return _grouped_integers(activations, bits, weights.size("group_size", 0, least=-1))
    precision = f"{'fp' if weights.values.get('type') == 'float' else 'int'}{bits}"
    return WeightFormat.of(precision) if bits == input_bits and precision in ELEMENT_BYTES else None


def _grouped_integers(activations: str, bits: int, group: int = _USUAL_GROUP) -> WeightFormat:
    """Describe weights that are unpacked as they are read. A group below 1 is a whole row."""
    value_bytes = bits / _BITS_PER_BYTE
    scale_and_zero = (_SCALE_BYTES + value_bytes) / group if group > 0 else 0
    return WeightFormat(activations, value_bytes + scale_and_zero)
