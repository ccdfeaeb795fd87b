"""trtexec's layers add up to one inference, in every version's layout."""

import pytest
from pytest import approx

from evalkit._support.errors import InputError

LAYERS = [("PWN(Sigmoid_1, Mul_2)", 0.5), ("{ForeignNode[onnx::Add_7 + 1.5 x]}", 0.25)]


def test_json(imported, case):
    frame = imported(case("trtexec_profile.json"), gpu="A100 SXM 80GB").frame
    assert frame["kernel"].tolist() == ["stem + act", "pool", "head"]
    assert frame["total_time_s"].tolist() == approx([0.12e-3, 0.02e-3, 0.06e-3])


@pytest.mark.parametrize("version", [7, 8, 10])
def test_log(make, imported, version):
    data = imported(make.trtexec_log(*LAYERS, ("reshape", 0), LAYERS[0], version=version))
    rows = zip(data.frame["kernel"], data.frame["total_time_s"] * 1e3, strict=True)
    assert sorted(rows) == [LAYERS[0], *LAYERS]
    assert set(data.frame["gpu"]) == {"L4"}
    assert "layers that took no time (1)" in data.said["import"]


def test_a_table_without_its_total_is_warned_of(make, imported):
    lines = make.trtexec_log(*LAYERS).splitlines(keepends=True)
    assert "cut-short" in imported("".join(lines[:-2])).said


@pytest.mark.parametrize(
    "text",
    [
        "&&&& RUNNING TensorRT.trtexec # trtexec --onnx=a.onnx\n[I] Throughput: 90 qps\n",
        '[\n  { "startEnqMs" : 200.1, "computeMs" : 1.5 }\n]\n',
    ],
)
def test_output_without_layers_gets_the_flag_that_adds_them(loaded, text):
    with pytest.raises(InputError, match="--dumpProfile"):
        loaded(text)
