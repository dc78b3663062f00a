import subprocess
import sys
import zipfile
from pathlib import Path

import pytest


@pytest.mark.slow
def test_the_wheel_holds_three_packages_and_runs_a_built_in_study(command, scenes, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=Path(__file__).parents[2], check=True)
    site = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert {path.parent.name for path in site.glob("*/__init__.py")} == {"roadsight", "model_defs", "data_connectors"}
    for folder in ("roadsight/dashboard/templates", "roadsight/dashboard/static"):
        source = Path(__file__).parents[2] / "platform" / folder
        assert {path.name for path in (site / folder).iterdir()} == {path.name for path in source.iterdir()}

    assert {path.name for path in (site / "roadsight/inference/shipped/vehicles").iterdir()} == {
        "model.json",
        "weights.safetensors",
    }

    options = ("--data", scenes, "--out", tmp_path / "out", "--steps", 1, "--seeds", 1, "--no-ray")
    done = command("ablate", "p2", *options, PYTHONPATH=str(site), PYTHONSAFEPATH="1")
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "out/report.html").exists()
