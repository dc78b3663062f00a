"""The training loop. Every worker runs it, alone or under DDP, and it resumes by itself."""

import copy
import hashlib
import time
from collections.abc import Iterator
from contextlib import closing, nullcontext
from typing import NamedTuple

import torch
from torch import Tensor

from model_defs.cost import cost
from model_defs.detector import LOSS_TERMS
from roadsight.errors import RoadsightError
from roadsight.evaluation.dataset_scoring import detect_on, evaluate, require_mostly_readable
from roadsight.evaluation.diagnosis import diagnose
from roadsight.evaluation.scores import Scores
from roadsight.inference.card import Lineage, Validation, read_model
from roadsight.inference.model_files import pack, save_model
from roadsight.inference.predictor import Predictor
from roadsight.training import checkpoint
from roadsight.training.batches import Batches
from roadsight.training.calibration import planned_steps
from roadsight.training.frames import Frames
from roadsight.training.recorder import Recorder
from roadsight.training.run import Job, Point, Run, RunResult, discard_checkpoint
from roadsight.training.train_step import TrainStep
from roadsight.training.worker import Worker

MAX_VALIDATIONS = 10


class _Intervals(NamedTuple):
    steps_per_sync: int  # a review waits for the device
    trained_pixels_per_validated: int  # holds validation to a few per cent of a run's time


_INTERVALS = {"cpu": _Intervals(10, 10), "cuda": _Intervals(50, 400)}


def training_steps(job: Job, worker: Worker, frames: Frames) -> Iterator[None]:
    """Do the job, yielding after each step. A run that reaches its end has its model and result in its folder."""
    run = job.run
    torch.set_num_threads(worker.cpus)
    batches, intervals = Batches(run, worker, frames), _INTERVALS[worker.device.type]
    steps = planned_steps(run, worker, batches)
    if job.until == 0:
        return
    train_step = TrainStep(run, worker.device)
    journal = checkpoint.resume(run.store, train_step, worker.cpus)
    torch.set_num_threads(min(journal.threads, worker.cpus))
    stop = min(max(job.until or steps, journal.step + 1), steps)
    validations = (_validation_steps(run, steps, intervals) | {stop}) - {steps}
    images = len(batches.stream.records)

    with closing(Recorder(run.store, train_step, journal, steps)) if worker.leads else nullcontext() as recorder:
        losses: list[Tensor] = []
        since = time.perf_counter()
        for batch in batches.of(range(journal.step, stop), steps):
            losses.append(train_step.step(batch, journal.step, steps))
            journal.step += 1
            journal.unreadable.update(batch.unreadable)
            yield
            if journal.step % intervals.steps_per_sync and journal.step < stop:
                continue

            terms = _sync(losses, train_step, journal, worker)
            require_mostly_readable(journal.unreadable, images)
            losses.clear()
            journal.seconds += time.perf_counter() - since
            if recorder:
                values = {f"loss/{name}": term for name, term in terms.items()}
                values["learning_rate"] = train_step.rate(journal.step - 1, steps)
                if journal.step in validations:
                    predictor = Predictor(copy.deepcopy(train_step.ema.model), run.plan.detector, worker.device)
                    values |= _curve_values(evaluate(predictor, run.dataset))
                recorder.record(Point(step=journal.step, values=values), is_last=journal.step == stop)
            since = time.perf_counter()

        if stop < steps:
            return
        digests = worker.gather(hashlib.sha256(pack(dict(train_step.model.named_parameters()))).hexdigest())
        if recorder:
            _finish(run, train_step, recorder, digests)


def _sync(
    losses: list[Tensor], train_step: TrainStep, journal: checkpoint.TrainState, worker: Worker
) -> dict[str, float]:
    """Pool what the workers saw since the last review, so that all of them go on or all of them stop."""
    reports = worker.gather((torch.stack(losses).mean(dim=0).cpu(), train_step.ema.is_finite(), journal.unreadable))
    terms, finite, unreadable = zip(*reports, strict=True)
    journal.unreadable = set().union(*unreadable)
    mean = torch.stack(terms).mean(dim=0)
    if not (mean.isfinite().all() and all(finite)):
        raise RoadsightError(f"training diverged to NaN by step {journal.step}; lower optimizer.learning_rate")
    return dict(zip(LOSS_TERMS, mean.tolist(), strict=True))


def _validation_steps(run: Run, steps: int, intervals: _Intervals) -> set[int]:
    """Where to validate along the way. The saved model is scored in any case."""
    input_config = run.plan.input_config
    trained = steps * run.plan.pixels_per_step
    sizes = [(record.width, record.height) for record in run.dataset.split("val")]
    validated = sum(width * height * input_config.scaling.for_frame(width, height) ** 2 for width, height in sizes)
    parts = min(int(trained / validated / intervals.trained_pixels_per_validated), MAX_VALIDATIONS)
    sync = intervals.steps_per_sync
    return {steps * part // parts // sync * sync for part in range(1, parts)}


def _curve_values(scores: Scores) -> dict[str, float]:
    figures = {"AP": scores.AP, "AP50": scores.AP50, "AP_small": scores.AP_small}
    group = "val_synthetic" if scores.synthetic else "val"
    return {f"{group}/{name}": figure for name, figure in figures.items() if figure is not None}


def _finish(run: Run, train_step: TrainStep, recorder: Recorder, digests: list[str]) -> None:
    plan, journal = run.plan, recorder.journal
    lineage = Lineage(
        run=run.name,
        steps=journal.step,
        config=plan.config.model_dump(mode="json"),
        data=plan.data,
        held_out=run.dataset.held_out(),
        start_sha256=plan.start.sha256 if plan.start else None,
        images=run.image_digests(journal.step),
    )
    save_model(run.model_store, train_step.ema.model, plan.detector, lineage)
    # Scored from the saved files, so that the figures are those of the model that will be served.
    stored = read_model(run.model_store)
    findings = detect_on(Predictor.load(stored, run.blocks, train_step.device), run.dataset)
    scores, diagnosis = diagnose(findings)
    diagnosis.save(run.store)
    validation = Validation(**scores.model_dump(include=set(Validation.model_fields)))
    stored.card.model_copy(update={"validation": validation}).save(run.model_store)
    recorder.record_last(Point(step=journal.step, values=_curve_values(scores)))
    parameters, gflops = cost(plan.detector.spec, len(plan.detector.classes), run.blocks)
    RunResult(
        run=run.name,
        model=run.model_store.address,
        seed=plan.config.seed,
        steps=journal.step,
        seconds=journal.seconds,
        parameters=parameters,
        gflops=gflops,
        scores=scores,
        start=plan.start,
        unreadable=tuple(sorted({*journal.unreadable, *scores.unreadable})),
        worker_weights=tuple(digests),
        history=tuple(journal.history),
    ).save(run.store)
    discard_checkpoint(run.store)
