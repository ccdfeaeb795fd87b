"""Recognise the kernels that pass data between GPUs, by name, in any profiler's export.

The interconnect and the other ranks set such a kernel's time, so a faster GPU does not shorten it.
Only a kernel's namespaces and function name count. Its template arguments and parameters do not:
a local RMS norm may well take an ``AllReduceParams``.
"""

import re
from functools import lru_cache

_LONGEST_NAME = 1000  # of the part of a symbol that is looked at
_UNNAMED_SCOPE = re.compile(r"\(anonymous namespace\)|<?unnamed>")
_WORD_BOUNDARY = re.compile(r"[^A-Za-z0-9]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z0-9])(?=[A-Z][a-z])")


def _words(*patterns: str) -> re.Pattern[str]:
    """Compile a pattern for any of these phrases, each at the start of a word."""
    return re.compile(rf"\b(?:{'|'.join(patterns)})")


# The patterns below see a name as lower-case words: `oneShotAllReduce` is `one shot all reduce`.
_LIBRARY = _words("[nrxu]ccl", "msccl", "(?:nv|roc)shmem", "quick ?reduce", "k?userbuffers")
_COLLECTIVE = _words(
    r"(?:(?:one|two)shot)?all ?(?:reduce|gather|to ?all|2 ?all)",
    r"reduce ?scatter",
    r"a2a\b",
    r"cross device",  # the custom all-reduce of vLLM, SGLang and AITER
    r"lamport\b",  # TensorRT-LLM and FlashInfer: these kernels poll for their peers' writes
    r"multimem\b",  # NVLink's multicast
    r"(?:put|wait) signal\b|symmetric memory barrier",  # PyTorch's symmetric memory
    r"on stream kernel\b",  # NVSHMEM
    r"ep (?:dispatch|combine)",  # MoRI
    r"notify (?:dispatch|combine)|cached notify|(?:dispatch|combine) ll\b",  # DeepEP
)
# DeepEP and its relatives give their transfers plain names, so the namespace must say it too.
_EXPERT_PARALLEL = _words(r"(?:deep|dpsk|hybrid) ep\b", r"in(?:ter|tra) ?node\b", r"moe comm\b")
_TRANSFER = _words("dispatch", "combine", "notify", "barrier", r"sync\b", "clean low latency")
# Kernels that mention a collective and run on one GPU.
_LOCAL = _words(
    r"triton (?:poi|red|per|tem|for)\b",  # torch.compile names a kernel after its graph's nodes
    r"(?:warp|block|thread|cta|local|pre|post) all ?(?:reduce|gather)",
    r"(?:layout|prologue|epilogue|prepare|sanitize)\b",  # packing, before and after a transfer
    r"(?:gemm|matmul)\b",  # a product that hides a transfer behind its own arithmetic
)


@lru_cache(maxsize=2**14)
def is_collective(symbol: str) -> bool:
    """Tell whether a kernel passes data between GPUs. Its symbol may be mangled or shortened.

    >>> is_collective("void vllm::cross_device_reduce_2stage<half, 8>(RankData*)")
    True
    >>> is_collective("void at::native::reduce_kernel<512, 1>(ReduceOp)")
    False
    """
    parts = _qualified_name(symbol[:_LONGEST_NAME])
    name = _as_words(" ".join(parts))
    function = _as_words(parts[-1])
    if _LOCAL.search(function):
        return False
    if _EXPERT_PARALLEL.search(name) and _TRANSFER.search(function):
        return True
    return bool(_LIBRARY.search(name) or _COLLECTIVE.search(name))


def _as_words(name: str) -> str:
    return _WORD_BOUNDARY.sub(" ", name).lower()


def _qualified_name(symbol: str) -> list[str]:
    """Split a symbol into its namespaces and, last, its function name."""
    if not symbol.startswith("_Z"):
        head = re.split("[<(]", _UNNAMED_SCOPE.sub("", symbol), maxsplit=1)[0]
        return head.split("::")
    # In a mangled symbol each name follows its length, and `N` opens a list of several.
    is_nested = symbol.startswith("_ZN")
    rest = symbol.removeprefix("_ZN" if is_nested else "_Z")
    parts = []
    while length := re.match(r"L?(\d+)", rest):
        end = length.end() + int(length[1])
        parts.append(rest[length.end() : end])
        rest = rest[end:] if is_nested else ""
    return parts or [symbol]
