"""The list of jobs, one job, and runs compared."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from roadsight.dashboard import comparing
from roadsight.dashboard.charts import MAX_CURVES, learning_curves, parallel_coordinates
from roadsight.dashboard.folders import RunFiles
from roadsight.dashboard.job_view import JobView
from roadsight.dashboard.run_index import NotFoundError, View
from roadsight.dashboard.site import Paged, Site, go_to
from roadsight.errors import RoadsightError
from roadsight.studies.experiment import REPORT_FILE

# A report is a file that anyone with the store can write, so it runs apart from the dashboard's origin.
_REPORT_POLICY = (
    "sandbox allow-scripts; default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "img-src data:; frame-ancestors 'self'"
)

router = APIRouter()


@router.get("/")
def jobs(site: Site, page: int = 1) -> Response:
    view = site.run_index.view()
    return site.page("jobs.html", view=view, works=Paged(list(view.works.values()), page))


@router.get("/jobs/{key:path}")
def job(site: Site, key: str, page: int = 1, tab: Literal["progress", "report"] = "progress") -> Response:
    view = site.run_index.view()
    work = (view if key in view.works else site.run_index.fresh_view()).work(key)
    if tab == "report" and work.has_report:
        return site.page("report.html", view=view, work=work)
    entries = work.entries
    ranked = sorted(entries, key=lambda entry: (entry.state != "running" or not work.is_active, -entry.fitness))
    trained = [entry for entry in ranked if entry.run and entry.run.step]
    shown = {entry.name for entry in trained[:MAX_CURVES]}
    runs = {entry.name: entry.run for entry in entries if entry.run and entry.name in shown}
    note = f"{MAX_CURVES} of {len(trained)}: any in training, then the best." * (len(trained) > MAX_CURVES)
    charts = learning_curves(site.run_index.store, runs, note)
    if work.sweep:
        charts.append(parallel_coordinates(work.sweep.sweep.space, entries))
    rows = Paged(ranked if work.sweep else entries, page)
    return site.page("job.html", view=view, work=work, charts=charts, entries=rows, conclusions=_conclusions(work))


@router.get("/reports/{key:path}")
def report(site: Site, key: str) -> Response:
    store = site.run_index.store.child(site.run_index.view().work(key).key)
    if not store.exists(REPORT_FILE):
        raise NotFoundError(f"'{key}' has no report yet")
    return Response(store.read(REPORT_FILE), 200, {"Content-Security-Policy": _REPORT_POLICY}, "text/html")


@router.post("/stop/{key:path}")
def stop(site: Site, key: str) -> Response:
    site.control.stop(key)
    return go_to("jobs", key)


@router.post("/resume/{key:path}")
def resume(site: Site, key: str) -> Response:
    site.control.resume(key)
    return go_to("jobs", key)


@router.get("/runs")
def runs(site: Site, search: str = "", order: Literal["latest", "best"] = "latest", page: int = 1) -> Response:
    view = site.run_index.view()
    names, words = _run_names(view), search.lower().split()
    found = []
    for key, run in view.runs.items():
        if run.plan:
            searched = f"{key} {names[key]} {run.plan.detector.name}".lower()
            if all(word in searched for word in words):
                found.append(run)
    found.sort(key=lambda run: -run.time if order == "latest" else -(run.AP or 0))
    states = {item.run.key: work.state_of(item) for work in view.works.values() for item in work.entries if item.run}
    values = {"names": names, "states": states, "search": search, "order": order}
    return site.page("runs.html", view=view, runs=Paged(found, page), **values)


@router.get("/compare")
def compare(site: Site, run: Annotated[list[str], Query(default_factory=list)]) -> Response:
    view, keys = site.run_index.view(), list(dict.fromkeys(run))
    if not 1 <= len(keys) <= MAX_CURVES:
        raise RoadsightError(f"tick from 1 to {MAX_CURVES} runs to compare")
    chosen, names = list(map(view.run, keys)), _run_names(view)
    has_one_job = len({item.folder for item in chosen}) == 1

    def title(item: RunFiles) -> str:
        return names[item.key] if has_one_job else f"{view.works[item.folder].name}: {names[item.key]}"

    titled = {title(item): item for item in chosen}
    differing, shared = comparing.settings(chosen)
    values = {"figures": comparing.figures(chosen), "differing": differing, "shared": shared}
    return site.page(
        "compare.html", view=view, runs=titled, charts=learning_curves(site.run_index.store, titled), **values
    )


def _run_names(view: View) -> dict[str, str]:
    entries = (entry for work in view.works.values() for entry in reversed(work.entries))
    return {key: run.name for key, run in view.runs.items()} | {item.run.key: item.name for item in entries if item.run}


def _conclusions(work: JobView) -> list[str]:
    if work.verdict:
        return work.verdict.conclusions()
    return work.sweep.conclusions() if work.sweep and work.has_report else []
