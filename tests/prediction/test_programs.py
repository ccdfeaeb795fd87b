"""`predict` on a language model's configuration, and on a trace with no GPU in it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from traces import CASES

import evalkit
from evalkit.data.simulated import simulated_measurements
from evalkit.hardware.catalogue import built_in_catalogue
from evalkit.prediction.programs import ProgramOptions, read_program
from evalkit.prediction.workloads import make_request

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

QWEN = Path(__file__).parents[2] / "examples" / "config.json"  # Qwen2.5-14B
CONVNET = CASES / "torch" / "convnet-cpu.json.gz"
GIB = 2**30
WEIGHT_BYTES = 2 * 14.77e9
EMBEDDING_BYTES = 2 * 152064 * 5120  # of which a step reads only a row for each token
TOKEN_BYTES = 48 * 2 * 8 * 128 * 2
SMALL_MIXTURE = {
    "model_type": "mixtral",
    "num_hidden_layers": 4,
    "hidden_size": 512,
    "intermediate_size": 1024,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "vocab_size": 1000,
    "num_local_experts": 64,
    "num_experts_per_tok": 4,
}


def launches(path, **options):
    return read_program([str(path)], ProgramOptions(**options)).launches


@pytest.mark.parametrize("workload", ["arxiv_8", "splitwise_32"])
def test_the_flops_are_those_of_the_published_workloads(mirror, workload):
    """Their requests have unequal lengths, so a batch of the mean length stands for them."""
    (path,) = mirror.glob(f"zksainx/*/*/workload/Qwen2.5-14B_{workload}_fa2_tp1_pp1.json")
    prefill, decode, *_ = json.loads(path.read_text())["iterations"]
    lengths = prefill["kv_lengths"]
    options = {"batch": len(lengths), "generate": 1}
    rows = launches(QWEN, prompt=round(np.mean(lengths)), **options)
    # Attention in prefill grows with the square of the length.
    squares = launches(QWEN, prompt=round(np.sqrt(np.mean(np.square(lengths)))), **options)

    def flops(rows, phase, **chosen):
        ((name, value),) = chosen.items()
        rows = rows[(rows["phase"] == phase) & (rows[name] == value)]
        return (rows["flops"] * rows["launches"]).sum()

    for iteration, for_attention in ((prefill, squares), (decode, rows)):
        phase, operators = iteration["phase"], iteration["operators"]
        for gemm in operators["gemm"]:
            published = 2 * gemm["M"] * gemm["N"] * gemm["K"] * gemm["count"]
            assert flops(rows, phase, kernel=gemm["name"]) == pytest.approx(published, rel=0.002)
        shape = operators["attention"]
        queries, keys = np.array(shape["q_lengths"]), np.array(shape["kv_lengths"])
        scores = (queries * (keys - (queries - 1) / 2)).sum()
        published = 4 * scores * shape["nh"] * shape["hd"] * shape["count"]
        found = flops(for_attention, phase, operator="attention")
        assert found == pytest.approx(published, rel=0.002)


def test_the_command_gives_speed_memory_cost_and_layers(quick_cli, tmp_path):
    done = quick_cli(
        *("predict", QWEN, "--on", "RTX 4090", "H200", "L40S", "--batch", 4, "--prompt", 2000),
        *("--generate", 48, "--price", "H200=30", "L40S=1", "-o", "rows.csv", "--steps", "s.csv"),
    )
    assert done.returncode == 0, done.stderr
    steps = pd.read_csv(tmp_path / "s.csv", index_col="gpu")
    assert list(steps)[:5] == ["prefill_s", "decode_s", "tokens_per_s", "memory_gib", "fits"]
    assert steps["fits"].to_dict() == {"L40S": True, "H200 SXM": True, "RTX 4090": False}
    assert list(steps.index) == ["L40S", "H200 SXM", "RTX 4090"]
    needed = (WEIGHT_BYTES + 4 * 2048 * TOKEN_BYTES) / GIB
    assert list(steps["memory_gib"]) == pytest.approx([needed] * 3, rel=1e-3)
    assert steps.loc["RTX 4090", ["prefill_s", "decode_s", "tokens_per_s", "cost"]].isna().all()
    assert "does not fit on RTX 4090 (24 GiB). It needs 29.0 GiB" in done.stderr
    assert "1.0 to 3.7 times" in done.stderr + done.stdout

    l40s = steps.loc["L40S"]
    batch_s = l40s["prefill_s"] + 48 * l40s["decode_s"]
    assert l40s["tokens_per_s"] == pytest.approx(4 / l40s["decode_s"])
    assert l40s["cost"] == pytest.approx(1e6 / (4 * 48) * batch_s / 3600)
    rows = pd.read_csv(tmp_path / "rows.csv").set_index("gpu")
    assert rows.loc["L40S", "total_s"].sum() == pytest.approx(batch_s)
    assert rows.loc["L40S", "share"].sum() == pytest.approx(1)
    assert rows.loc["RTX 4090", "predicted_s"].isna().all()
    assert set(rows.loc["RTX 4090", "assumed"]) == {"does-not-fit"}
    assert "gate_up_proj" in done.stdout


@pytest.mark.parametrize(
    ("options", "weight_bytes"),
    [
        ({"batch": 16, "prompt": 4096}, WEIGHT_BYTES - EMBEDDING_BYTES),
        ({"batch": 1, "prompt": 1, "precision": "int4"}, 13.2e9 / 2 + EMBEDDING_BYTES),
    ],
)
def test_no_step_beats_reading_its_weights_and_cache(options, weight_bytes):
    gpus = built_in_catalogue().table.query("memory_gib >= 48").iloc[::3]
    steps = evalkit.predict(QWEN, list(gpus.index), steps=True, **options).set_index("gpu")
    read = weight_bytes + options["batch"] * options["prompt"] * TOKEN_BYTES
    assert (steps["decode_low_s"] >= read / (gpus["bandwidth_gb_s"] * 1e9)).all()
    assert steps["decode_s"].between(steps["decode_low_s"], steps["decode_high_s"]).all()


@pytest.mark.parametrize("batch", [1, 16, 512])
def test_decoding_reads_the_experts_that_random_routing_reaches(tmp_path, batch):
    (tmp_path / "config.json").write_text(json.dumps(SMALL_MIXTURE))
    rows = launches(tmp_path / "config.json", batch=batch, generate=1)
    experts = rows.query("phase == 'decode' and operator == 'moe'")
    picks = np.random.default_rng(0).random((50, batch, 64)).argsort()[..., :4]
    reached = np.mean([len(np.unique(step)) for step in picks])
    expert_weights = 3 * 512 * 1024
    assert experts["streamed_bytes"].sum() == pytest.approx(2 * reached * expert_weights, rel=0.03)
    assert experts["flops"].sum() == 2 * batch * 4 * expert_weights


def test_a_models_folder_gives_its_configuration(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(SMALL_MIXTURE | {"hidden_size": "512"}))
    (tmp_path / "generation_config.json").write_text('{"transformers_version": "4.51.0"}')
    (tmp_path / "tokenizer.json").write_text('{"vocab": {"ph": 1, "ts": 2}}')
    assert make_request([str(tmp_path)]).program.generation.decoder.hidden_size == 512


def test_a_window_limits_only_a_longer_context(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(SMALL_MIXTURE | {"sliding_window": 100}))
    rows = launches(tmp_path / "config.json", prompt=50, generate=400)
    prefill, decode = rows.query("operator == 'attention'").itertuples()
    assert (prefill.kernel, decode.kernel) == ("attention", "sliding_attention")
    assert (decode.flops, decode.streamed_bytes) == (4 * 100 * 512, 100 * 2 * 2 * 64 * 2)


def test_a_trace_gives_its_mean_step(quick_cli, tmp_path):
    (tmp_path / "traces").mkdir()
    (tmp_path / "traces" / "t.json.gz").write_bytes(CONVNET.read_bytes())
    done = quick_cli("predict", "traces", "--on", "H200", "--precision", "half", "--steps", "s.csv")
    assert done.returncode == 0, done.stderr
    (two,) = pd.read_csv(tmp_path / "s.csv").itertuples()
    rows = evalkit.predict(CASES / "torch" / "convnet-meta.json.gz", "H200", precision="fp16")
    assert (two.steps, two.step_s) == (2, pytest.approx(rows["total_s"].sum(), rel=0.05))
    assert two.step_s == pytest.approx(two.forward_s + two.backward_s + two.optimizer_s)


def test_timed_runs_beside_a_program_replace_its_predictions(tmp_path):
    alone = evalkit.predict(QWEN, "H200")
    timed = alone.nlargest(3, "total_s").assign(time_s=lambda rows: 1.5 * rows["predicted_s"])
    other = timed.iloc[:1].assign(kernel="of_another_program")
    columns = ["kernel", "config", "gpu", "time_s", "flops", "bytes"]
    pd.concat([timed, other])[columns].assign(precision="bf16").to_csv(
        tmp_path / "timed.csv", index=False
    )
    both = evalkit.predict([QWEN, tmp_path / "timed.csv"], "H200")
    assert both[["kernel", "config", "launches"]].equals(alone[["kernel", "config", "launches"]])
    assert list(both.loc[timed.index, "predicted_s"]) == pytest.approx(list(timed["time_s"]))
    assert set(both.loc[timed.index, "assumed"]) == {"measured"}


def test_a_saved_model_predicts_both(quick_cli, tmp_path):
    model = evalkit.fit(simulated_measurements().frame, "roofline", cross_validate=False)
    model.save(tmp_path / "model")
    done = quick_cli("predict", QWEN, "--model", "model", "--on", "H200", "L4", "--steps", "s.csv")
    assert done.returncode == 0, done.stderr
    h200, l4 = pd.read_csv(tmp_path / "s.csv").itertuples()
    read = WEIGHT_BYTES - EMBEDDING_BYTES + 1089 * TOKEN_BYTES
    assert h200.decode_s == pytest.approx(read / 4.8e12, rel=0.005)
    assert (l4.fits, np.isnan(l4.decode_s)) == (False, True)
    assert quick_cli("predict", CONVNET, "--model", "model", "--on", "H200").returncode == 0
    rows = evalkit.predict(CONVNET, "H200", model=model)
    assert (rows["predicted_s"] >= 0.999 * rows["bytes"] / 4.8e12).all()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([QWEN, "--batch", 0], "--batch: 0 is not a whole number from 1"),
        ([QWEN, "--precision", "bf17"], 'Did you mean "bf16"'),
        ([QWEN, CONVNET], "one at a time"),
        ([CONVNET, "--prompt", 8], "--prompt is for a language model"),
        ([CONVNET, CASES / "host_paced.json"], "one or the other"),
        ([CASES / "host_paced.json", "--precision", "bf16"], "--precision is for"),
        ([CASES / "launches_without_kernels.json"], "failed to record"),
    ],
)
def test_refusals(quick_cli, arguments, cause):
    done = quick_cli("predict", *arguments, "--on", "H200")
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
