"""Outside tools: a table, logs, and a command. Every log and time here is invented."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import protocol, run_bare, small_table, spec_for, write

import evalkit
from evalkit import InputError, NotApplicable
from evalkit.engine.cache import load_cached
from evalkit.models.external.logs import read_log
from evalkit.models.external.model import External
from evalkit.pipeline import prepare
from evalkit.protocols.views import Context

HEADER = "kernel,config,gpu,predicted_s\n"
CLOCK = "GPGPU-Sim uArch: clock freqs: 500000000.000000:700000000.000000:900000000.000000\n"
ROWS = pd.DataFrame(
    [
        (kernel, f"n={n}", gpu, float(n), 1000.0)
        for gpu in ("T4", "L4")
        for kernel in ("add", "mul")
        for n in (1, 2)
    ],
    columns=["kernel", "config", "gpu", "problem_size", "clock_mhz"],
)


def log(*launches, head=CLOCK):
    blocks = (
        f"kernel_name = {name} \nkernel_launch_uid = {at} \n"
        f"gpu_sim_cycle = {cycles}\ngpu_tot_sim_cycle = 99999\n"
        for at, (name, cycles) in enumerate(launches, 1)
    )
    return head + "".join(blocks)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def on_t4(split="leave-one-gpu-out", **params):
    model = External(**params)
    model.context = Context(protocol(split))
    return model.fit(ROWS[4:], np.ones(4)).predict(ROWS[:4])


@pytest.mark.parametrize(
    "table",
    [
        HEADER + "mul,n=2,T4,4\nadd,n=1,T4,1\nadd,n=1,L4,9\nadd,n=2,T4,\nother,n=1,T4,9\n",
        "gpu,kernel,problem_size,predicted_s,note\nTesla T4,mul,2.0,4,x\nTesla T4,add,1,1,y\n",
    ],
)
def test_a_table_is_joined_by_its_keys(table):
    write("p.csv", table)
    np.testing.assert_array_equal(on_t4(table="p.csv"), [1, np.nan, np.nan, 4])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (
            HEADER + "add,1,T4,1\n",
            'matches no measured row. It has kernel "add", config "1".*config "n=1"',
        ),
        (HEADER + "add,n=1,P4,1\n", "matches no measured row"),
        (HEADER + "add,n=1,T4,1\nadd,n=1,Tesla T4,2\n", "line 3: a second prediction"),
        (HEADER + "add,n=1,T4,-1\n", "line 2: the time is -1"),
        (HEADER + "add,n=1,T4,fast\n", 'line 2: "fast"'),
        (HEADER + "add,n=1,A100,1\n", '"A100" is ambiguous'),
        (HEADER, "has no rows"),
        ("kernel,config,gpu,ms\nadd,n=1,T4,1\n", "no column `predicted_s`"),
        ("kernel,config,predicted_s\nadd,n=1,1\n", "matches T4, L4. Add the column `gpu`"),
        ("kernel,gpu,predicted_s\nadd,T4,1\n", "matches n=1, n=2. Add the column `config`"),
    ],
)
def test_a_table_that_could_give_a_wrong_number_is_refused(table, message):
    write("p.csv", table)
    with pytest.raises(InputError, match=message):
        on_t4(table="p.csv")


@pytest.mark.parametrize(
    ("gpu", "split"), [("L4", "leave-one-gpu-out"), ("H100 SXM", "from-one-gpu")]
)
def test_a_fold_that_the_tool_skipped_is_declined(gpu, split):
    write("p.csv", f"{HEADER}add,n=1,{gpu},1\n")
    with pytest.raises(NotApplicable, match="no prediction for the held-out rows"):
        on_t4(split, table="p.csv")


def test_a_table_passes_the_model_check(simulated):
    rows = simulated.frame[["kernel", "config", "gpu"]]
    rows.assign(predicted_s=np.arange(len(rows)) + 1.0).to_csv("p.csv", index=False)
    assert evalkit.check_model(External(table="p.csv")) is None


@pytest.mark.parametrize(
    "name", ["_ZN3app3addEPf", "_ZL3addIfEvPT_", "void (anonymous namespace)::add<float>(float*)"]
)
def test_a_kernel_is_known_by_its_function(name):
    assert read_log(write("a.log", log((name, 7), ("mul", 9)))).name_of("add") == name


@pytest.mark.parametrize(
    ("head", "hz"),
    [(CLOCK, 5e8), ("-gpgpu_clock_domains 250.0:700.0:700.0:900.0 # MHz\n", 2.5e8), ("", 1e9)],
)
def test_a_log_gives_each_kernels_own_cycles_over_the_clock(head, hz):
    write(
        "T4-2.log",
        log(("_Z3addPf", 1000), ("_Z3mulPf", 300), ("_Z3addPf", 1100), ("_Z4add2Pf", 5), head=head),
    )
    np.testing.assert_allclose(
        on_t4(logs="{gpu}-{problem_size}.log"), np.array([np.nan, 1050, np.nan, 300]) / hz
    )


def test_a_log_named_after_a_kernel_may_call_it_anything():
    write("T4 [mul] n=1", log(("_Z6kernelv", 500)))
    np.testing.assert_allclose(
        on_t4(logs="{gpu} [{kernel}] {config}"), [np.nan, np.nan, 1e-6, np.nan]
    )


def test_a_launch_that_hit_the_simulators_limit_is_left_out():
    limit = "GPGPU-Sim: ** break due to reaching the maximum cycles (or instructions) **\n"
    with pytest.warns(UserWarning, match="mul hit the simulator's limit"):
        assert read_log(write("a.log", log(("add", 7), ("mul", 9)) + limit)).cycles == {"add": [7]}


@pytest.mark.parametrize(
    ("logs", "text", "message"),
    [
        ("T4-1", log(("add", 5)), "one prediction matches n=1, n=2. Put {config} in the path"),
        ("T4-{problem_size}", log(("add", 5)), "Put {gpu} in the path"),
        ("{gpu}-{problemsize}", log(("add", 5)), 'Did you mean "problem_size"'),
        (
            "{gpu}-{config}",
            log(("add", 5)),
            "matches no measured row. The first row's log would be T4-n=1",
        ),
        ("{gpu}-{problem_size}", log(("sub", 5)), "matches no measured row. It has sub"),
        ("{gpu}-{problem_size}", log(("_Z3addIfEv", 5), ("_Z3addIdEv", 6)), '"add" could be'),
        ("{gpu}-{problem_size}", "Segmentation fault\n", "has no `kernel_name`"),
        (
            "{gpu}-{problem_size}",
            "kernel_name = add\ngpu_sim_cycle = 12",
            "line 2: .* not a whole count",
        ),
        ("{gpu}-{problem_size}", "kernel_name = add mul\nkernel_launch_uid = 1 2\n", "ran at once"),
    ],
)
def test_a_log_that_could_give_a_wrong_number_is_refused(logs, text, message):
    write("T4-1", text)
    with pytest.raises(InputError, match=message):
        on_t4(logs=logs)


def python(code, *arguments):
    return [sys.executable, "-S", "-c", code, *arguments]


def test_a_commands_arguments_reach_it_without_a_shell():
    code = f"import sys; print({HEADER!r} + 'add,n=2,T4,%d' % len(sys.argv[1]))"
    np.testing.assert_array_equal(
        on_t4(command=python(code, "$HOME; *")), [np.nan, 8, np.nan, np.nan]
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (python("import sys; sys.exit('no licence')"), "exited with status 1: no licence"),
        (python("print(1)", "{output}"), "wrote nothing to {output}"),
        (python("print('hello')"), "the command's output.*no column `kernel`"),
        (python(f"print({HEADER!r} + 'add,n=1,L4,1')"), "matches no held-out row"),
    ],
)
def test_a_command_that_goes_wrong_says_how(command, message):
    with pytest.raises(InputError, match=message):
        on_t4(command=command)


def project(folder="project", protocols="leave-one-gpu-out", **params):
    """A spec in a folder that is not the current one."""
    Path(folder).mkdir(exist_ok=True)
    rows = small_table()
    rows.assign(warp_instructions=rows["flops"] / 32, ipc=1e-3 / rows["time_s"]).to_csv(
        f"{folder}/t.csv", index=False
    )
    spec = spec_for("t.csv", [{"model": "external", "params": params}], protocols)
    return write(f"{folder}/spec.yaml", json.dumps(spec))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({}, "exactly one of"),
        ({"table": "t.csv", "logs": "t.csv"}, "exactly one of"),
        ({"table": "absent.csv"}, "absent.csv: no such file"),
        ({"logs": "logs/{gpu}.log"}, "no such file"),
        ({"command": "./absent {held_out}"}, 'no program "./absent"'),
        ({"command": "cat t.csv > out"}, "without a shell"),
    ],
)
def test_bad_params_are_refused_before_any_fit(params, message):
    with pytest.raises(InputError, match=f"spec.yaml.*{message}"):
        prepare(project(**params))


@pytest.mark.parametrize("params", [{"table": "T4-65536"}, {"logs": "{gpu}-{problem_size}"}])
def test_an_edited_or_added_file_is_read_again(params):
    def contents(time):
        if "table" in params:
            return f"kernel,gpu,problem_size,predicted_s\nadd,T4,65536,{time}\n"
        return log(("add", time))

    spec = project(**params)
    write("project/T4-65536", contents(1))
    assert not run_bare(spec, "out", jobs=1).failed
    assert load_cached(prepare(spec)) == 3

    write("project/T4-65536", contents(2))
    assert load_cached(prepare(spec)) == 0

    write("project/T4-65536", contents(1))
    write("project/L4-65536", contents(1))
    assert load_cached(prepare(spec)) == (3 if "table" in params else 0)


def test_a_command_sees_only_what_the_protocol_allows_and_is_never_stale():
    tool = """
        import csv, json, sys
        from helper import FACTOR
        train, held_out = (list(csv.DictReader(open(name))) for name in sys.argv[1:3])
        print(json.dumps([train, held_out]), file=open("seen.json", "a"))
        with open(sys.argv[3], "w") as out:
            print("kernel,config,gpu,predicted_s", file=out)
            for row in held_out:
                time = FACTOR * float(row["bytes"])
                print(row["kernel"], row["config"], row["gpu"], time, sep=",", file=out)
    """
    command = [sys.executable, "-SB", "tool.py", "{train}", "{held_out}", "{output}"]
    spec = project(
        protocols=[{"split": "leave-one-gpu-out", "counters": "none", "folds": ["T4"]}],
        command=command,
    )
    write("project/tool.py", tool)
    for factor in (1e-9, 3e-9):
        write("project/helper.py", f"FACTOR = {factor}")
        run_bare(spec, "out", jobs=1)
        times = pd.read_parquet("out/predictions.parquet")["predicted_s"]
        np.testing.assert_allclose(
            np.sort(times), np.sort(factor * small_table().query("gpu == 'T4'")["bytes"])
        )
    calls = [json.loads(line) for line in Path("project/seen.json").read_text().splitlines()]
    assert len(calls) == 2
    for train, held_out in calls:
        assert {row["gpu"] for row in train}.isdisjoint(row["gpu"] for row in held_out)
        assert set(train[0]) - set(held_out[0]) == {"time_s"}
        assert "ipc" not in train[0]
        assert {row["warp_instructions"] for row in held_out} == {""}
