"""A decoder-only language model: its dimensions, its memory, and the kernels of one pass over it.

The kernels are those of a serving framework such as vLLM. The query, key and value projections
are one product, and so are the gate and up projections. Attention is fused, a residual addition is
part of the next norm, and only the last token of each sequence reaches the output head.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from evalkit.operators.attention import MLA_HEAD_DIM, MLA_LATENT_DIM, MLA_ROTARY_DIM
from evalkit.operators.operator import ELEMENT_BYTES


class WeightFormat(NamedTuple):
    """How a matrix is stored and multiplied.

    ``precision`` is that of the arithmetic. ``element_bytes`` is the memory for one weight, with
    its share of the scales. It is less than the precision's where only the weights are quantised.
    """

    precision: str
    element_bytes: float

    @classmethod
    def of(cls, precision: str) -> "WeightFormat":
        return cls(precision, ELEMENT_BYTES[precision])


class Experts(NamedTuple):
    """The mixture of experts that replaces the dense feed-forward network in ``blocks`` blocks.

    Each token passes through ``topk`` of ``total`` gated experts, and through a shared one if
    ``shared_size`` is not 0.
    """

    blocks: int
    total: int
    topk: int
    intermediate_size: int
    shared_size: int = 0


class Layer(NamedTuple):
    """A kernel that one pass launches ``launches`` times, as a shape of ``evalkit.operators``.

    The last four fields are for one launch. ``parameters`` and ``stored_bytes`` are the weights
    that the layer owns. ``streamed_bytes`` is what it must read of the weights and the cache.
    ``saved_bytes`` is how much less it reads than its shape implies, as its weights are quantised.
    """

    name: str
    launches: int
    operator: str
    precision: str
    dimensions: dict[str, float]
    parameters: float = 0
    stored_bytes: float = 0
    streamed_bytes: float = 0
    saved_bytes: float = 0


@dataclass(frozen=True, kw_only=True)
class Decoder:
    """The dimensions of a stack of transformer blocks, with the formats of its numbers.

    Attributes
    ----------
    name
        The architecture, such as ``LlamaForCausalLM``.
    windows
        For each block, the keys that a query sees, or 0 for all of them.
    query_rank
        None for ordinary attention. For multi-head latent attention (MLA), the width to which the
        queries are compressed, or 0 if they are not.
    is_gated
        Whether the feed-forward network has a gate projection beside its up projection.
    is_tied
        Whether the output head shares the embedding's weights.
    has_output_norms
        Whether the results of attention and of the feed-forward network are normalised too.
    learned_positions
        The rows of a learned position embedding, or 0 if positions are rotary.
    longest_context
        The most tokens that the model was built for, or 0 if that is not known.
    precision
        That of the activations, the norms, the embedding, the routers and the output head.
    attention_format, feed_forward_format
        Those of the projections in attention, and in the feed-forward networks and experts.
    cache_bytes
        The size of one cached element.
    """

    name: str
    vocab_size: int
    hidden_size: int
    intermediate_size: int
    num_heads: int
    num_key_value_heads: int
    head_dim: int
    windows: tuple[int, ...]
    query_rank: int | None = None
    experts: Experts | None = None
    is_gated: bool = True
    is_tied: bool = False
    has_head_norms: bool = False
    has_output_norms: bool = False
    learned_positions: int = 0
    longest_context: int = 0
    precision: str
    attention_format: WeightFormat
    feed_forward_format: WeightFormat
    cache_bytes: float

    @property
    def blocks(self) -> int:
        return len(self.windows)

    def parameters(self) -> int:
        """Count the weights. Biases are left out: they are under 0.1% of any large model."""
        return round(sum(layer.launches * layer.parameters for layer in self.layers(1, 1, 1)))

    def weight_bytes(self) -> float:
        """Compute the memory for the weights, with every expert's."""
        return sum(layer.launches * layer.stored_bytes for layer in self.layers(1, 1, 1))

    def cached_bytes(self, batch: int, context: int) -> float:
        """Compute the memory for the cache of ``batch`` sequences of ``context`` tokens."""
        tokens = sum(min(window or context, context) for window in self.windows)
        return batch * tokens * self.cached_width * self.cache_bytes

    @property
    def cached_width(self) -> float:
        """The elements that one block caches for one token."""
        if self.query_rank is not None:
            return MLA_LATENT_DIM + MLA_ROTARY_DIM
        return 2 * self.num_key_value_heads * self.head_dim

    def layers(self, batch: int, new_tokens: int, context: int) -> list[Layer]:
        """List the kernels that compute the last ``new_tokens`` of ``context``, in each sequence.

        Prefill computes all of them, and a step of decoding computes one.
        """
        return list(_Pass(self, batch, new_tokens, context).layers())


@dataclass(frozen=True)
class _Pass:
    """One pass of a batch through a decoder."""

    decoder: Decoder
    batch: int
    new_tokens: int
    context: int

    @property
    def tokens(self) -> int:
        return self.batch * self.new_tokens

    def layers(self) -> Iterator[Layer]:
        model = self.decoder
        hidden = model.hidden_size
        unquantised = WeightFormat.of(model.precision)

        embedded = (model.vocab_size + model.learned_positions) * hidden
        tables_read = 2 if model.learned_positions else 1
        embedding = self._elementwise("embedding", 1, hidden, tables_read + 1)
        yield self._owning(embedding, embedded)
        norms_per_block = 4 if model.has_output_norms else 2
        yield self._norm("norm", norms_per_block * model.blocks + 1, hidden)

        yield from self._attention() if model.query_rank is None else self._latent_attention()
        yield self._elementwise("cache_write", model.blocks, model.cached_width, 2)

        dense_blocks = model.blocks - (model.experts.blocks if model.experts else 0)
        if dense_blocks:
            yield from self._feed_forward("", dense_blocks, model.intermediate_size)
        if model.experts and model.experts.blocks:
            yield from self._mixture(model.experts)

        head = self._product("lm_head", 1, model.vocab_size, hidden, unquantised, m=self.batch)
        yield head._replace(parameters=0, stored_bytes=0) if model.is_tied else head

    def _attention(self) -> Iterator[Layer]:
        model = self.decoder
        blocks, weights = model.blocks, model.attention_format
        queries = model.num_heads * model.head_dim
        keys = model.num_key_value_heads * model.head_dim

        yield self._product("qkv_proj", blocks, queries + 2 * keys, model.hidden_size, weights)
        if model.has_head_norms:
            yield self._norm("q_norm", blocks, model.head_dim, model.num_heads)
            yield self._norm("k_norm", blocks, model.head_dim, model.num_key_value_heads)
        if not model.learned_positions:
            yield self._elementwise("rope", blocks, queries + keys, 2)
        limiting = (window if window < self.context else 0 for window in model.windows)
        for window, launches in Counter(limiting).items():
            yield self._fused_attention(
                "attention",
                launches,
                window,
                num_key_value_heads=model.num_key_value_heads,
                head_dim=model.head_dim,
            )
        yield self._product("o_proj", blocks, model.hidden_size, queries, weights)

    def _latent_attention(self) -> Iterator[Layer]:
        """Yield the kernels of MLA (DeepSeek-AI, 2024)."""
        model = self.decoder
        blocks, weights = model.blocks, model.attention_format
        hidden, heads, rank = model.hidden_size, model.num_heads, model.query_rank
        queries = heads * (MLA_HEAD_DIM + MLA_ROTARY_DIM)

        if rank:
            yield self._product("q_a_proj", blocks, rank, hidden, weights)
            yield self._norm("q_a_norm", blocks, rank)
            yield self._product("q_b_proj", blocks, queries, rank, weights)
        else:
            yield self._product("q_proj", blocks, queries, hidden, weights)
        yield self._product("kv_a_proj", blocks, model.cached_width, hidden, weights)
        yield self._norm("kv_a_norm", blocks, MLA_LATENT_DIM)
        yield self._elementwise("rope", blocks, (heads + 1) * MLA_ROTARY_DIM, 2)
        if self.new_tokens == self.context:
            expanded = 2 * heads * MLA_HEAD_DIM
            yield self._product("kv_b_proj", blocks, expanded, MLA_LATENT_DIM, weights)
        else:
            # Decoding leaves the cache compressed, and applies the two halves of that matrix to
            # each head's query and to its result.
            sizes = MLA_LATENT_DIM, MLA_HEAD_DIM
            yield self._product("k_b_proj", blocks, sizes[0], sizes[1], weights, matrices=heads)
            yield self._product("v_b_proj", blocks, sizes[1], sizes[0], weights, matrices=heads)
        yield self._fused_attention("mla", blocks, 0)
        yield self._product("o_proj", blocks, hidden, heads * MLA_HEAD_DIM, weights)

    def _fused_attention(self, operator: str, launches: int, window: int, **heads: float) -> Layer:
        model = self.decoder
        shape = {"batch_size": self.batch, "seq_len": self.context, "num_heads": model.num_heads}
        dimensions: dict[str, float] = {**shape, **heads}
        if window:
            dimensions["window_size"] = window
        cached = 0.0
        if self.new_tokens < self.context:
            dimensions |= {"query_len": self.new_tokens, "cache_bytes": model.cache_bytes}
            keys = min(window or self.context, self.context)
            cached = self.batch * keys * model.cached_width * model.cache_bytes
        name = "sliding_attention" if window else "attention"
        return Layer(name, launches, operator, model.precision, dimensions, streamed_bytes=cached)

    def _feed_forward(self, prefix: str, launches: int, width: int) -> Iterator[Layer]:
        model = self.decoder
        hidden, weights = model.hidden_size, model.feed_forward_format
        name, projections = ("gate_up_proj", 2) if model.is_gated else ("up_proj", 1)
        yield self._product(prefix + name, launches, projections * width, hidden, weights)
        yield self._elementwise(prefix + "activation", launches, width, projections + 1)
        yield self._product(prefix + "down_proj", launches, hidden, width, weights)

    def _mixture(self, experts: Experts) -> Iterator[Layer]:
        """Yield the kernels of a mixture of experts, whose tokens pick experts at random."""
        model = self.decoder
        blocks, hidden, width = experts.blocks, model.hidden_size, experts.intermediate_size
        routed = self.tokens * experts.topk
        chance_unused = (1 - experts.topk / experts.total) ** self.tokens
        reached = round(experts.total * (1 - chance_unused))

        def product(name: str, tokens: int, topk: int, k: int, n: int) -> Layer:
            # The `moe` operator multiplies by a matrix that is twice `intermediate_size` wide.
            dimensions = {"num_tokens": tokens, "num_experts": reached, "topk": topk}
            sizes = {"hidden_size": k, "intermediate_size": n / 2}
            layer = Layer(name, blocks, "moe", "", {**dimensions, **sizes})
            return _with_matrices(layer, n * k, experts.total, reached, model.feed_forward_format)

        unquantised = WeightFormat.of(model.precision)
        yield self._product("router", blocks, experts.total, hidden, unquantised)
        scores: dict[str, float] = {"m": self.tokens, "k": experts.total}
        yield Layer("routing", blocks, "softmax", model.precision, scores)
        yield product("experts_gate_up_proj", self.tokens, experts.topk, hidden, 2 * width)
        yield self._elementwise("experts_activation", blocks, experts.topk * width, 3)
        yield product("experts_down_proj", routed, 1, width, hidden)
        yield self._elementwise("experts_sum", blocks, hidden, experts.topk + 1)
        if experts.shared_size:
            yield from self._feed_forward("shared_", blocks, experts.shared_size)

    def _product(
        self,
        name: str,
        launches: int,
        n: float,
        k: float,
        weights: WeightFormat,
        m: int | None = None,
        matrices: int = 1,
    ) -> Layer:
        dimensions = {"m": m or self.tokens, "n": n, "k": k}
        if matrices > 1:
            dimensions["batch_size"] = matrices
        if ELEMENT_BYTES[weights.precision] < ELEMENT_BYTES["bf16"]:
            dimensions["quantize_passes"] = 1
        layer = Layer(name, launches, "gemm", "", dimensions)
        return _with_matrices(layer, n * k, matrices, matrices, weights)

    def _norm(self, name: str, launches: int, width: float, rows_per_token: int = 1) -> Layer:
        dimensions = {"m": self.tokens * rows_per_token, "k": width}
        return self._owning(
            Layer(name, launches, "norm", self.decoder.precision, dimensions), width
        )

    def _elementwise(self, name: str, launches: int, width: float, tensors: int) -> Layer:
        dimensions = {"m": self.tokens, "k": width, "tensors": tensors}
        return Layer(name, launches, "elementwise", self.decoder.precision, dimensions)

    def _owning(self, layer: Layer, parameters: float) -> Layer:
        stored = parameters * ELEMENT_BYTES[self.decoder.precision]
        return layer._replace(parameters=parameters, stored_bytes=stored)


def _with_matrices(
    layer: Layer, elements: float, stored: int, read: int, weights: WeightFormat
) -> Layer:
    """Give a layer ``stored`` matrices of so many elements, of which one launch reads ``read``."""
    saving = ELEMENT_BYTES[weights.precision] - weights.element_bytes
    return layer._replace(
        precision=weights.precision,
        parameters=stored * elements,
        stored_bytes=stored * elements * weights.element_bytes,
        streamed_bytes=read * elements * weights.element_bytes,
        saved_bytes=read * elements * saving,
    )
