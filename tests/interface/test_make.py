"""How `make` comes by its Python. The interpreters here are scripts, so that nothing is installed."""

import shutil
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
PYTHON = """#!/bin/sh
case "$1 $2" in
  -c*) case "$2" in *'"{version}."'*) exit 0;; *) exit 1;; esac;;
  "-m venv") mkdir -p .venv/bin && cp "$0" .venv/bin/python;;
esac
"""


@pytest.fixture
def install(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt", ".python-version"):
        shutil.copy(CHECKOUT / name, tmp_path)
    (programs := tmp_path / "bin").mkdir()
    for name in ("make", "cat", "cp", "mkdir", "touch"):
        (programs / name).symlink_to(shutil.which(name))

    def run(pythons):
        for name, version in pythons.items():
            (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(PYTHON.format(version=version))
            path.chmod(0o755)
        return subprocess.run(["make", "install"], cwd=tmp_path, env={"PATH": str(programs)}, capture_output=True)

    return run


@pytest.mark.parametrize(
    "pythons",
    [
        {"bin/python3": "3.15", "bin/python3.14": "3.14"},
        {"bin/python3": "3.14"},
        {"bin/python3.14": "3.14", ".venv/bin/python": "3.11"},
    ],
)
def test_make_finds_its_python(install, pythons, tmp_path):
    assert install(pythons).returncode == 0
    assert (tmp_path / ".venv/bin/python").read_text() == PYTHON.format(version="3.14")


def test_make_says_what_to_install(install, tmp_path):
    done = install({"bin/python3": "3.15"})
    assert done.returncode
    assert done.stderr.startswith(b"roadsight needs Python 3.14: install")
    assert not (tmp_path / ".venv").exists()
