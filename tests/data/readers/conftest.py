"""A quicker way to load a table, for the tests that need no audit."""

import pytest

from evalkit.data.load import load_measurements
from evalkit.spec.schema import DataSpec


@pytest.fixture
def read_rows(saved):
    """Load text or bytes as a file. The result's ``said`` has the messages, by their kind."""

    def read(content, **keys):
        spec = DataSpec(source=saved(content), drop=[], **keys)
        data = load_measurements(spec, audited=False)
        data.said = {finding.kind: finding.message for finding in data.findings}
        return data

    return read
