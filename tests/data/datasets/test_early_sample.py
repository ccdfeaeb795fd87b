"""Sampling ``datacenter`` before parsing it gives what sampling it afterwards gives."""

import pandas as pd
import pytest

from evalkit.data.datasets import _aiconfigurator, read_dataset
from evalkit.data.load import load_measurements
from evalkit.spec.schema import DataSpec


def test_the_sample_its_spikes_and_the_findings_are_the_same(tmp_path, monkeypatch):
    pytest.importorskip("aiconfigurator_core", reason="needs the `datacenter` extra")
    short = {name: read for name, read in _aiconfigurator.TABLES.items() if "mla" in name}
    monkeypatch.setattr(_aiconfigurator, "TABLES", short)
    monkeypatch.setenv("EVALKIT_CACHE_DIR", str(tmp_path))
    spec = DataSpec(source=["datacenter"], configs_per_kernel=50)
    early = load_measurements(spec)
    late = load_measurements(spec.model_copy(update={"require": ["time_s"]}))
    assert len(read_dataset("datacenter", (50, 0)).frame) < len(read_dataset("datacenter").frame)
    assert early.left_out["reason"].tolist() == ["spikes"]
    pd.testing.assert_frame_equal(early.frame, late.frame)
    pd.testing.assert_frame_equal(early.left_out, late.left_out)
    assert early.findings == late.findings
