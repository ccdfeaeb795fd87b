"""``make demo``: run the quickstart, on other data where ``datacenter`` cannot be installed."""

import subprocess
import sys
from importlib import metadata
from pathlib import Path

from ruamel.yaml import YAML

from evalkit.spec.loader import shipped_specs


def spec_to_run() -> str:
    try:
        metadata.version("aiconfigurator-core")
    except metadata.PackageNotFoundError:
        print(
            "The package that holds `datacenter` has no wheel for this system, "
            "so the demo downloads `amaris2016`."
        )
        yaml = YAML()
        spec = yaml.load(shipped_specs()["quickstart"])
        spec["description"] = "Analytical against learned models, on amaris2016."
        spec["data"] = {
            "source": "amaris2016",
            "require": ["counted_flops", "counted_bytes"],
            "configs_per_kernel": 60,
        }
        path = Path("runs/quickstart.yaml")
        path.parent.mkdir(exist_ok=True)
        yaml.dump(spec, path)
        return str(path)
    return "quickstart"


if __name__ == "__main__":
    status = subprocess.call([sys.executable, "-m", "evalkit", "run", spec_to_run()])
    if status == 0:
        command = Path(sys.executable).with_name("evalkit")
        print(f"\nThe figures are in runs/quickstart/figures. To open MLflow's UI: {command} ui")
    sys.exit(status)
