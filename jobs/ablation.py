#!/usr/bin/env python3
"""`ray job submit jobs/ablation.py` runs the demo study. Arguments after `--` are those of `roadsight ablate`."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

# A head started as .venv/bin/ray, with the environment not activated, gives its jobs the system's Python.
venv = Path(__file__).resolve().parents[1] / ".venv"
if find_spec("roadsight") is None and venv.exists() and Path(sys.prefix).resolve() != venv.resolve():
    os.execv(venv / "bin/python", [f"{venv}/bin/python", *sys.argv])

from roadsight.cli.main import main  # noqa: E402

main(["ablate", *sys.argv[1:]])
