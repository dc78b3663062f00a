"""python benchmarks/commands.py MODEL DATA: each command from start to exit, on 20 generated images and on DATA.

DATA is a folder with images at any depth, and MODEL was trained on it. Caches start empty, and fill as a user's would.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def run(line: str, **places: object) -> float:
    started, words = time.perf_counter(), [word.format(**places) for word in line.split()]
    done = subprocess.run([sys.executable, "-m", "roadsight", *words], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - started


def time_commands(model: str, data: str, scratch: Path) -> None:
    small = scratch / "small"
    run("data generate {small} --images 20", small=small)
    run("train --data {small} --out {small}-run --steps 20", small=small)
    inputs = {"small": (small, f"{small}-run/model"), "large": (data, model)}
    for line in (
        "--help",
        "models",
        "data check {data}",
        "anchors --data {data}",
        "train --data {data} --out {out} --steps 1",
        "predict {model} {image} --out {out}.jsonl",
        "evaluate {model} --data {data}",
        "predict {model} {data} --out {out}.jsonl",
        "export {model} --out {out}",
        "promote {model} --registry {out}",
    ):
        seconds = []
        for size, (folder, trained) in list(inputs.items())[: 2 if "{" in line else 1]:
            places = {"data": folder, "model": trained, "image": next(Path(folder).rglob("*.jpg"))}
            seconds.append(run(line, **places, out=tempfile.mkdtemp(size, dir=scratch)))
        print(f"{line:<48}", *(f"{one:6.1f} s" for one in seconds), flush=True)


if __name__ == "__main__":
    model, data = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ROADSIGHT_CACHE"] = f"{folder}/cache"
        time_commands(model, data, Path(folder))
