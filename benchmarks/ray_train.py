"""python benchmarks/ray_train.py DATA: a step of `roadsight train` on Ray with one worker, against the bare loop.

A machine's pace drifts by more than the two differ, so they take short turns. While one trains, the other is suspended
with all its processes, Ray's included.
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil
from timing import median_and_range

TURN_SECONDS, TURNS_IN_A_ROUND, ROUNDS = 2.0, 5, 5
WARM_STEPS, STEPS = 60, 100_000


class Training:
    def __init__(self, data: str, out: Path, *options: str) -> None:
        command = [sys.executable, "-m", "roadsight", "train", f"--data={data}", f"--out={out}", f"--steps={STEPS}"]
        self._process, self._out = psutil.Popen([*command, *options], stderr=subprocess.DEVNULL), out
        self._awake, self.marks = 0.0, []

    def warm_up(self) -> None:
        while self._progress()[0] < WARM_STEPS:
            if self._process.poll() is not None:
                sys.exit(f"failed: {' '.join(self._process.args)}")
            time.sleep(0.5)
        self._family = [self._process, *self._process.children(recursive=True)]
        self._tell(psutil.Process.suspend)

    def take_turn(self) -> None:
        """Marks the last step that was recorded in the turn, with the seconds awake until then."""
        started = time.time()
        self._tell(psutil.Process.resume)
        time.sleep(TURN_SECONDS)
        self._tell(psutil.Process.suspend)
        ended, (step, written) = time.time(), self._progress()
        if written > started:
            self.marks.append((step, self._awake + written - started))
        self._awake += ended - started

    def pace(self) -> float:
        """Seconds a step since it was last asked."""
        (first, began), *_, (last, ended) = self.marks
        del self.marks[:-1]
        return (ended - began) / (last - first)

    def close(self) -> None:
        self._family = self._process.children(recursive=True)
        self._process.kill()
        self._tell(psutil.Process.resume)  # so that a private cluster can end itself

    def _progress(self) -> tuple[int, float]:
        files = self._out.glob("runs/*/progress.json")
        return next(((json.loads(file.read_text())["step"], file.stat().st_mtime) for file in files), (0, 0))

    def _tell(self, act) -> None:
        for process in self._family:
            with suppress(psutil.NoSuchProcess):
                act(process)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        sides, paces = [], []
        for name, options in (("bare", ()), ("ray", ("--address=local",))):
            sides.append(stack.enter_context(closing(Training(sys.argv[1], Path(scratch, name), *options))))
            sides[-1].warm_up()
        for _ in range(ROUNDS):
            for side in sides * TURNS_IN_A_ROUND:
                side.take_turn()
            paces.append([side.pace() for side in sides])
            print("bare {:.1f} ms, on Ray {:.1f} ms".format(*(1000 * pace for pace in paces[-1])), flush=True)
    print(f"Ray against the bare loop:{median_and_range([ray / bare for bare, ray in paces])}")
