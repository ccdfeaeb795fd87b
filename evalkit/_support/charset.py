"""Detect the encoding of a user's text file, with charset-normalizer."""

import math

from charset_normalizer import from_bytes

UTF_8 = "utf_8"
# The encodings that are detected, with their display names. A few names in a table cannot tell
# code pages apart, so only the usual one is here, with Latin-1 for the bytes that it lacks.
NAMES = {UTF_8: "UTF-8", "utf_16": "UTF-16", "cp1252": "Windows-1252", "latin_1": "Latin-1"}
SAMPLE_BYTES = 2**20
_NON_ASCII = bytes(range(128, 256))


def encoding_of(start: bytes) -> str:
    """Return the key of ``NAMES`` that best fits the first bytes of a file."""
    return from_bytes(
        start.rstrip(_NON_ASCII) if len(start) == SAMPLE_BYTES else start,  # no half character
        cp_isolation=list(NAMES),
        threshold=math.inf,  # tables are not prose, so none is too untidy to be text
        preemptive_behaviour=False,
    )[0].encoding
