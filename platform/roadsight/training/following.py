"""Tell of runs from their files, which read the same wherever the workers are."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from data_connectors.errors import StorageError
from roadsight.evaluation.scores import show
from roadsight.training.run import Failure, Progress, Run, RunResult

_log = logging.getLogger(__name__)
_POLL_SECONDS = 1.0

OnProgress = Callable[[Progress], None]


@contextmanager
def following(runs: Sequence[Run], on_progress: OnProgress | None) -> Iterator[None]:
    """One run at a time, in order, even where they train side by side."""
    stopped = threading.Event()
    headlines = [_headline(run) for run in runs]

    def follow(run: Run) -> RunResult | Failure | None:
        seen, is_last_look = None, False
        while not is_last_look:
            is_last_look = stopped.is_set()
            with suppress(StorageError):  # a real fault of the storage stops the run itself
                outcome = RunResult.find(run.store) or Failure.find(run.store)
                if on_progress and (progress := Progress.find(run.store)) and progress != seen:
                    on_progress(seen := progress)
                if outcome:
                    return outcome
            stopped.wait(_POLL_SECONDS)
        return None

    def follow_all() -> None:
        for number, (run, headline) in enumerate(zip(runs, headlines, strict=True), 1):
            _log.info("%s%s", f"[{number}/{len(runs)}] " * (len(runs) > 1), headline)
            if (outcome := follow(run)) is None:
                return
            if isinstance(outcome, RunResult):
                _log.info("AP %s%s", show(outcome.scores.AP), " (synthetic)" * outcome.scores.synthetic)
            elif len(runs) > 1:
                _log.warning("Failed: %s", outcome.cause)

    follower = threading.Thread(target=follow_all, daemon=True)
    follower.start()
    try:
        yield
    finally:
        stopped.set()
        follower.join()


def _headline(run: Run) -> str:
    plan = run.plan
    verb = "Resuming" if run.store.exists(Progress.FILE) else "Starting"
    samples = f"{plan.batch} samples of {plan.input_config.width}x{plan.input_config.height} a step"
    distributed = f"{plan.distributed.workers} {plan.distributed.device} worker{'s' * (plan.distributed.workers > 1)}"
    start = f"\n{plan.start.summary()}" if plan.start else ""
    return f"{verb} run {run.name}: {plan.detector.name}, seed {plan.config.seed}, {samples}, {distributed}{start}"
