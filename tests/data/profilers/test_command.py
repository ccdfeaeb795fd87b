"""``evalkit import`` writes a table that means what the export meant."""

import pandas as pd
import pytest


@pytest.mark.parametrize(
    ("name", "axis", "options"),
    [
        ("nvbench_type_axis.json", "Out", []),
        ("nvbench_own_gpu.json", "Threads", []),
        ("cutlass_fp4.csv", "", ["--gpu", "B200"]),
    ],
)
def test_the_table_is_predicted_as_the_export_is(case, quick_cli, tmp_path, name, axis, options):
    (tmp_path / name).write_text(case(name).replace('"Size"', f'"{axis}"'))
    for command in (
        ["import", name, *options, "-o", "table.csv"],
        ["predict", name, *options, "--on", "RTX 5090", "-o", "direct.csv"],
        ["predict", "table.csv", "--on", "RTX 5090", "-o", "written.csv"],
    ):
        done = quick_cli(*command)
        assert done.returncode == 0, done.stderr

    direct, written = (pd.read_csv(tmp_path / f"{how}.csv") for how in ("direct", "written"))
    columns = ["kernel", "config", "predicted_s"]
    assert direct["predicted_s"].notna().all()
    pd.testing.assert_frame_equal(written[columns], direct[columns])
