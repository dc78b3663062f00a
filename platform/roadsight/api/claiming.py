"""Check, before any work starts, that a study or a sweep would replace none of the user's files."""

from collections.abc import Iterable, Iterator

from data_connectors.storage import Store
from roadsight.documents import Stored
from roadsight.errors import RoadsightError
from roadsight.reports.pages import is_page_of
from roadsight.studies.experiment import (
    BEST_FILE,
    CONFIRMATION_FILE,
    DEFINITION_FILE,
    DEMO_PICTURE_FILE,
    REPORT_FILE,
    STUDY_FILES,
)
from roadsight.studies.results import StudyResult
from roadsight.studies.sweep_state import SweepResult
from roadsight.training.outputs import Written, adopt, require_own, require_own_record


def claim(out: Store, files: Iterable[str], records: Iterable[type[Stored]] = ()) -> None:
    """Refuse `out` if writing `files` or `records` there would replace anything that roadsight did not write."""
    for kind in records:
        require_own_record(out, kind)
    if not out.exists(Written.FILE) and (earlier := list(_written_without_record(out))):
        adopt(out, earlier)
    require_own(out, files)


def _written_without_record(out: Store) -> Iterator[str]:
    """Release 0.1.0 kept no record of its files, so its stored results have to show which it wrote."""
    if out.exists("launch.json") and out.read("launch.json", first_bytes=32).startswith(b'{\n "format_version"'):
        yield DEFINITION_FILE
    has_sweep_report = is_page_of(out, REPORT_FILE, "tune")
    if has_sweep_report or is_page_of(out, REPORT_FILE, "ablate"):
        yield REPORT_FILE
    if study := _record(out, StudyResult):
        yield from set(STUDY_FILES) - {REPORT_FILE}
        if study.name == "demo":
            yield DEMO_PICTURE_FILE
    if (sweep := _record(out, SweepResult)) and (sweep.config or has_sweep_report):
        yield from ("table.csv", BEST_FILE)
        if sweep.best and sweep.best.params:
            yield CONFIRMATION_FILE


def _record[T: Stored](out: Store, kind: type[T]) -> T | None:
    try:
        return kind.find(out)
    except RoadsightError:  # a file of the user's with this name
        return None
