"""After a run's last step: save its model, and score it."""

import hashlib

from model_defs.cost import cost
from roadsight.evaluation.dataset_scoring import Findings
from roadsight.evaluation.diagnosis import diagnose
from roadsight.evaluation.scores import Scores
from roadsight.inference.card import Lineage, ModelCard, StoredModel, Validation, read_model
from roadsight.inference.model_files import pack, save_model
from roadsight.inference.predictor import Predictor
from roadsight.training.checkpoint import TrainState
from roadsight.training.run import Point, Run, RunResult
from roadsight.training.train_step import TrainStep
from roadsight.training.validation import curve_values, detect_on_val
from roadsight.training.worker import Worker


def finish(run: Run, train_step: TrainStep, state: TrainState, worker: Worker) -> RunResult:
    """All workers call it, and get the same result. The first writes every file but that result."""
    digests = worker.gather(hashlib.sha256(pack(dict(train_step.model.named_parameters()))).hexdigest())
    # Scored from the saved files, so that the figures are those of the model that will be served.
    stored = worker.from_first(lambda: _save(run, train_step, state.step))
    findings = detect_on_val(Predictor.load(stored, run.blocks, worker.device), run, worker)
    scores = worker.from_first(lambda: _score(run, stored.card, findings))
    plan = run.plan
    parameters, gflops = cost(plan.detector.spec, len(plan.detector.classes), run.blocks)
    return RunResult(
        run=run.name,
        model=run.model_store.address,
        seed=plan.config.seed,
        steps=state.step,
        seconds=state.seconds,
        parameters=parameters,
        gflops=gflops,
        scores=scores,
        start=plan.start,
        unreadable=tuple(sorted({*state.unreadable, *scores.unreadable})),
        threads=state.threads,
        worker_weights=tuple(digests),
        history=(*state.history, Point(step=state.step, values=curve_values(scores))),
    )


def _save(run: Run, train_step: TrainStep, steps: int) -> StoredModel:
    plan = run.plan
    lineage = Lineage(
        run=run.name,
        steps=steps,
        config=plan.config.model_dump(mode="json"),
        data=plan.data,
        held_out=run.dataset.held_out(),
        start_sha256=plan.start.sha256 if plan.start else None,
        images=run.image_digests(steps),
    )
    save_model(run.model_store, train_step.ema.model, plan.detector, lineage)
    return read_model(run.model_store)


def _score(run: Run, card: ModelCard, findings: Findings) -> Scores:
    scores, diagnosis = diagnose(findings)
    diagnosis.save(run.store)
    validation = Validation(**scores.model_dump(include=set(Validation.model_fields)))
    card.model_copy(update={"validation": validation}).save(run.model_store)
    return scores
