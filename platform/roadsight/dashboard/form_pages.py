"""The form for a new sweep or ablation."""

import itertools
import shlex
from typing import Any, get_args

from fastapi import APIRouter, Response

from data_connectors import check
from data_connectors.dataset import Dataset
from data_connectors.reader import open_dataset
from model_defs.catalog import CHANGES, MODELS
from roadsight.dashboard import forms
from roadsight.dashboard.control import as_yaml, verb_of
from roadsight.dashboard.site import Form, Site, go_to
from roadsight.errors import USER_ERRORS
from roadsight.studies.designs import Design
from roadsight.studies.experiment import SYNTHETIC
from roadsight.studies.space import ADD, DEFAULT_SPACE, flattened
from roadsight.studies.study import Study, built_in_studies
from roadsight.studies.sweep import Sweep
from roadsight.training.config import LENGTHS, TrainConfig
from roadsight.training.planning import labelled_as_asked

MAX_IMAGES_DECODED = 2000  # while somebody waits
_DEFAULT_LENGTH = ("minutes", 1)

router = APIRouter(prefix="/new")


@router.get("/{kind}")
def form(site: Site, kind: forms.Kind, study: str = "p2") -> Response:
    view = site.run_index.view()
    template = forms.built_in_study(study) if kind == "ablation" else None
    baseline = template.baseline if template else {}
    names = (f"{study if template else kind}-{number}" for number in itertools.count(1))
    experiments = (work.experiment for work in view.works.values() if work.experiment)
    used = dict.fromkeys(
        experiment.data.source for experiment in experiments if not experiment.data.address.endswith(f"/{SYNTHETIC}")
    )
    options: dict[str, Any] = {
        "data": [*used, SYNTHETIC],
        "models": MODELS,
        "changes": CHANGES,
        "settings": [*dict(flattened(TrainConfig().model_dump())), ADD],
        "studies": built_in_studies(),
        "designs": get_args(Design),
        "units": LENGTHS,
        "spreads": forms.SPREADS,
    }
    return site.page(
        "new.html",
        view=view,
        kind=kind,
        source=study,
        template=template,
        name=next(name for name in names if name not in view.works),
        model=baseline.get("model", TrainConfig().model),
        length=next(((unit, baseline[unit]) for unit in LENGTHS if unit in baseline), _DEFAULT_LENGTH),
        trials=Sweep.model_fields["trials"].default,
        rows=forms.change_rows(template.changes) if template else forms.space_rows(DEFAULT_SPACE),
        options=options,
    )


@router.post("/data")
def data(site: Site, fields: Form) -> Response:
    try:
        if (address := forms.data_address(fields)) == SYNTHETIC:
            return site.page("data.html", error=None, figures=None)
        dataset = open_dataset(address)
        is_decoded = len(dataset.records) <= MAX_IMAGES_DECODED
        findings = check.check(dataset) if is_decoded else check.Findings(dataset, list(dataset.problems), [])
    except USER_ERRORS as error:
        return site.page("data.html", error=str(error))
    return site.page("data.html", error=None, figures=findings.figures(), is_decoded=is_decoded)


@router.post("/{kind}/preview")
def preview(site: Site, kind: forms.Kind, fields: Form) -> Response:
    try:
        definition, resources = forms.read_form(kind, fields)
        site.control.require_unused(definition.name)
    except USER_ERRORS as error:
        return site.page("preview.html", error=str(error))
    file = f"{definition.name}.yaml"
    command = ["roadsight", verb_of(definition), file, "--out", site.run_index.store.locate(definition.name)]
    for option, value in resources.model_dump(exclude_none=True).items():
        command += [f"--{option.replace('_', '-')}", str(value)]
    runs = len(definition.rows()) * len(definition.seeds) if isinstance(definition, Study) else None
    return site.page(
        "preview.html", error=None, file=file, yaml=as_yaml(definition), command=shlex.join(command), runs=runs
    )


@router.post("/{kind}")
def start(site: Site, kind: forms.Kind, fields: Form) -> Response:
    definition, resources = forms.read_form(kind, fields)
    if definition.data and definition.data != SYNTHETIC:
        dataset = open_dataset(definition.data)
        labelled_as_asked(dataset, _baseline(definition, dataset))
    site.control.start(definition, resources)
    return go_to("jobs", definition.name)


def _baseline(definition: Sweep | Study, dataset: Dataset) -> TrainConfig:
    return definition.config({}) if isinstance(definition, Sweep) else definition.rows(dataset)[0].config
