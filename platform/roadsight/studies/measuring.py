"""What is measured on a study's finished models: their latency, and the winner's score on the test split."""

import statistics
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from data_connectors.dataset import Record
from data_connectors.images import decode
from roadsight.evaluation.dataset_scoring import evaluate
from roadsight.evaluation.scores import Scores
from roadsight.inference.card import read_model
from roadsight.inference.prediction import Backend
from roadsight.studies.results import TestScores
from roadsight.training.run import Run, RunResult

_WARM_UP_ROUNDS, _TIMED_ROUNDS = 3, 7
_GFLOPS_SIDE = 640


class Latencies(NamedTuple):
    milliseconds: list[float]
    timed_on: str


def typical_frame(run: Run, unreadable: Sequence[str]) -> Record:
    """The val image of median area, among those that can be read."""
    records = [record for record in run.dataset.split("val") if record.key not in unreadable]
    return records[np.argsort([record.width * record.height for record in records], kind="stable")[len(records) // 2]]


def frame_gflops(run: Run, result: RunResult, frame: Record) -> float:
    """A model's GFLOPs for one frame, at the scale at which it sees that frame."""
    if run.plan.detector.spec.fixed_input:
        return result.gflops
    scale = run.plan.input_config.scaling.for_frame(frame.width, frame.height)
    return result.gflops * frame.width * frame.height * (scale / _GFLOPS_SIDE) ** 2


def latencies(runs: Sequence[Run], frame: Record, backend: Backend) -> Latencies:
    """From pixels to boxes. The models take turns, so that a change in the machine's load hits them alike."""
    import torch

    from roadsight.inference.predictor import Predictor

    pixels = decode(runs[0].dataset.store.read(frame.key))
    predictors = [Predictor.load(read_model(run.model_store), run.blocks, backend=backend) for run in runs]
    seconds: list[list[float]] = [[] for _ in runs]
    for _ in range(_WARM_UP_ROUNDS + _TIMED_ROUNDS):
        for predictor, times in zip(predictors, seconds, strict=True):
            started = time.perf_counter()
            predictor.detect([pixels], min_score=0.25)
            times.append(time.perf_counter() - started)
    threads = torch.get_num_threads()
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else f"{threads} CPU thread{'s' * (threads > 1)}"
    backends = " and ".join(sorted({predictor.backend for predictor in predictors}))
    return Latencies(
        [1000 * statistics.median(times[_WARM_UP_ROUNDS:]) for times in seconds],
        f"one {frame.width}x{frame.height} frame, with {backends} on {device}",
    )


def scores_on_test(run: Run) -> Scores:
    """Worked out once for a run, and for no choice."""
    from roadsight.inference.predictor import Predictor

    if (stored := TestScores.find(run.store)) is None:
        predictor = Predictor.load(read_model(run.model_store), run.blocks)
        (stored := TestScores(scores=evaluate(predictor, run.dataset, "test"))).save(run.store)
    return stored.scores
