"""Check, before any work starts, that a study or a sweep would replace none of the user's files."""

from collections.abc import Iterable, Iterator

from data_connectors.storage import Store
from roadsight.documents import Stored
from roadsight.reports.pages import is_page_of
from roadsight.studies.experiment import (
    BEST_FILE,
    CONFIRMATION_FILE,
    DEFINITION_FILE,
    DEMO_PICTURE_FILE,
    REPORT_FILE,
    STUDY_FILES,
)
from roadsight.studies.ledger import SweepResult
from roadsight.studies.results import StudyResult
from roadsight.training.outputs import Written, adopt, require_own, require_own_record


def claim(out: Store, files: Iterable[str], records: Iterable[type[Stored]] = ()) -> None:
    for kind in records:
        require_own_record(out, kind)
    if not out.exists(Written.FILE) and (earlier := list(_written_without_record(out))):
        adopt(out, earlier)
    require_own(out, files)


def _written_without_record(out: Store) -> Iterator[str]:
    """Release 0.1.0 kept no record of its files. Its report, which it wrote last, shows that the others are its own."""
    if out.exists("launch.json") and out.read("launch.json", first_bytes=32).startswith(b'{\n "format_version"'):
        yield DEFINITION_FILE
    if not any(is_page_of(out, REPORT_FILE, command) for command in ("ablate", "tune")):
        return
    if study := StudyResult.find(out):
        yield from STUDY_FILES
        if study.name == "demo":
            yield DEMO_PICTURE_FILE
    if sweep := SweepResult.find(out):
        yield from (REPORT_FILE, "table.csv", BEST_FILE)
        if sweep.best and sweep.best.params:
            yield CONFIRMATION_FILE
