"""What the job scripts share."""

import os
import sys
from pathlib import Path


def run(command: str) -> None:
    try:
        from roadsight.cli.main import main
    except ModuleNotFoundError as error:
        # A head started as .venv/bin/ray, with the environment not activated, gives its jobs the system's Python.
        venv = Path(__file__).resolve().parents[1] / ".venv"
        if not venv.exists() or Path(sys.prefix).resolve() == venv.resolve():
            sys.exit(f"error: {sys.executable} lacks {error.name}. Activate roadsight's environment before `ray start`")
        os.execv(venv / "bin/python", [f"{venv}/bin/python", *sys.argv])
    main([command, *(sys.argv[1:] or ["demo"])])
