"""Score a run's model on val. Each worker takes some of the images."""

from roadsight.evaluation.dataset_scoring import Findings, detect_in, findings_of
from roadsight.evaluation.scores import Scores
from roadsight.inference.predictor import Predictor
from roadsight.training.run import Run
from roadsight.training.worker import Worker

MAX_VALIDATIONS = 10
_TRAINED_PIXELS_PER_VALIDATED = {"cpu": 10, "cuda": 400}  # holds validation to a few per cent of a run's time


def detect_on_val(predictor: Predictor, run: Run, worker: Worker) -> Findings:
    """All workers must call it, with the same weights, and all get the whole answer."""
    records = run.dataset.split("val")
    parts = worker.gather(detect_in(predictor, run.dataset.store, records[worker.rank :: worker.count]))
    return findings_of(run.dataset, records, {key: rows for part in parts for key, rows in part.items()})


def validation_steps(run: Run, steps: int, steps_per_sync: int) -> set[int]:
    """Where to validate along the way. The saved model is scored in any case."""
    scaling = run.plan.input_config.scaling
    sizes = [(record.width, record.height) for record in run.dataset.split("val")]
    validated = sum(width * height * scaling.for_frame(width, height) ** 2 for width, height in sizes)
    affordable = (
        steps * run.plan.pixels_per_step / validated / _TRAINED_PIXELS_PER_VALIDATED[run.plan.distributed.device]
    )
    parts = min(int(affordable), MAX_VALIDATIONS)
    return {steps * part // parts // steps_per_sync * steps_per_sync for part in range(1, parts)}


def curve_values(scores: Scores) -> dict[str, float]:
    figures = {"AP": scores.AP, "AP50": scores.AP50, "AP_small": scores.AP_small}
    group = "val_synthetic" if scores.synthetic else "val"
    return {f"{group}/{name}": figure for name, figure in figures.items() if figure is not None}
