"""A study's tables as files, and its self-contained HTML page."""

import json
from typing import NamedTuple

import numpy as np

from data_connectors.dataset import Dataset
from data_connectors.images import decode, resize
from data_connectors.storage import Store
from roadsight.evaluation.diagnosis import Scene
from roadsight.reports.drawing import Mark, marked
from roadsight.reports.pages import inline_jpeg, render
from roadsight.reports.study_charts import study_charts
from roadsight.studies.experiment import REPORT_FILE
from roadsight.studies.results import StudyResult
from roadsight.studies.study_tables import scene_table, shown_row
from roadsight.tables import as_csv
from roadsight.training.outputs import write_own

MAX_PICTURES, _PICTURE_SIDE = 12, 960
_FALSE, _MISSED = "#ff5c39", "#33c3ff"


class _Picture(NamedTuple):
    scene: Scene
    source: str


def write_report(study: StudyResult, dataset: Dataset, out: Store) -> None:
    """Write a study's tables and its HTML page to `out`. Its pictures come from `dataset`."""
    main, by_scene, records = study.tables(), scene_table(study), study.records()
    write_own(out, "table.md", "\n".join(table.markdown() for table in [*main, by_scene]).encode())
    write_own(out, "table.tex", "\n".join(table.latex() for table in [*main, by_scene]).encode())
    write_own(out, "table.csv", as_csv(records))
    write_own(out, "table.json", json.dumps(records, indent=1, ensure_ascii=False).encode())

    shown = shown_row(study)
    scenes = [scene for scene in shown.diagnoses[shown.best_seed].scenes if scene.false or scene.missed]
    scenes.sort(key=lambda scene: -scene.worst.count)
    page = render(
        "study.html",
        study=study,
        conclusions=study.conclusions(),
        tables=main,
        by_scene=by_scene,
        charts=study_charts(study),
        shown=shown,
        pictures=[_Picture(scene, _draw_mistakes(scene, dataset)) for scene in scenes[:MAX_PICTURES]],
        colours={"false": _FALSE, "missed": _MISSED},
    )
    write_own(out, REPORT_FILE, page)


def _draw_mistakes(scene: Scene, dataset: Dataset) -> str:
    pixels = decode(dataset.store.read(scene.worst.image))
    scale = _PICTURE_SIDE / max(pixels.shape[:2])
    kinds = ((scene.worst.false, _FALSE), (scene.worst.missed, _MISSED))
    marks = [Mark(np.multiply(box, scale).tolist(), "", colour) for boxes, colour in kinds for box in boxes]
    return inline_jpeg(marked(resize(pixels, scale), marks, zoom=1))
