"""python benchmarks/dashboard.py [CHROMIUM]: how long pages take with 1,000 runs in the store."""

import json
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import requests
from playwright.sync_api import Page, sync_playwright

import roadsight
from data_connectors.storage import open_store
from data_connectors.synthetic import Scenes, generate
from roadsight.studies.space import Choices
from roadsight.studies.sweep import Sweep
from roadsight.studies.sweep_state import SweepResult, Trial
from roadsight.training.run import RunPlan

RUNS, POINTS, ROUNDS = 1000, 500, 3
PAUSE_SECONDS = 2  # between loads, as an open page keeps; so that loads meet the scans that they cause
DRAWN = "() => [...document.querySelectorAll('.chart')].every((chart) => chart.querySelector('.trace'))"


def one_run(folder: Path) -> Path:
    """A real run's folder, with the longest history that a run stores."""
    generate(open_store(folder / "scenes"), Scenes(images=20, size=128))
    run = Path(roadsight.train(folder / "scenes", folder / "seed", steps=2, window=64).model).parent / "runs"
    (run,) = run.iterdir()
    for file in (run / "progress.json", run / "result.json"):
        content = json.loads(file.read_text())
        values = {name: value for point in content["history"] for name, value in point["values"].items()}
        history = [{"step": step, "values": values} for step in range(POINTS)]
        file.write_text(json.dumps(content | {"history": history}, indent=1))
    return run


def fill(store: Path, run: Path, sweeps: int) -> None:
    sweep, data = Sweep(name="sweep", trials=RUNS // sweeps), RunPlan.load(open_store(run)).data
    for out in (store / f"sweep-{number}" for number in range(sweeps)):
        trials = []
        for number in range(sweep.trials):
            shutil.copytree(run, out / f"runs/{number:016x}", copy_function=lambda old, new: Path(new).hardlink_to(old))
            params = {
                path: random.choice(values.root)
                if isinstance(values, Choices)
                else random.uniform(values.low, values.high)
                for path, values in sweep.space.items()
            }
            trials.append(
                Trial(number=number, params=params, run=f"{number:016x}", state="finished", scores=[random.random()])
            )
        SweepResult(key="", sweep=sweep, data=data, rungs=[POINTS], time=time.time(), trials=trials).save(
            open_store(out)
        )


def measure(folder: Path, store: Path, page: Page) -> None:
    line = [sys.executable, "-m", "roadsight", "dashboard", "--no-ray", "--port", "0", "--runs", store]
    started = time.perf_counter()
    with subprocess.Popen(line, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://\S+", server.stdout.readline())[0]
            print(f"  the command starts in {time.perf_counter() - started:.1f} s")
            compared = "&".join(f"run=sweep-0/runs/{number:016x}" for number in range(8, 20))
            page.goto(f"{url}/jobs/sweep-0")  # the browser keeps Plotly from here on
            for path in ("/", "/jobs/sweep-0", "/runs", f"/compare?{compared}", "/new/sweep", "/models"):
                loads = {
                    "answered": lambda address: requests.get(address).raise_for_status(),
                    "drawn": lambda address: (page.goto(address), page.wait_for_function(DRAWN)),
                }
                print(
                    f"  {path[:14]:<16}",
                    *(f"{name} {timed(load, url + path)}" for name, load in loads.items()),
                    flush=True,
                )
        finally:
            server.terminate()


def timed(load, address: str) -> str:
    seconds = []
    for _ in range(ROUNDS):
        time.sleep(PAUSE_SECONDS)
        started = time.perf_counter()
        load(address)
        seconds.append(time.perf_counter() - started)
    return f"in {statistics.median(seconds):.2f} s (at most {max(seconds):.2f})"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        program = shutil.which(sys.argv[1] if sys.argv[1:] else "chromium")
        page, run = playwright.chromium.launch(executable_path=program, args=quiet).new_page(), one_run(Path(scratch))
        for sweeps in (50, 1):
            print(f"{sweeps} x {RUNS // sweeps} trials", flush=True)
            fill(store := Path(scratch, f"store-{sweeps}"), run, sweeps)
            measure(Path(scratch), store, page)
