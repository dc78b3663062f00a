"""What a study and a sweep have in common."""

from typing import Any

from pydantic import Field

from roadsight.documents import Frozen

SYNTHETIC = "synthetic"  # in place of an address: generated scenes

REPORT_FILE, BEST_FILE, CONFIRMATION_FILE = "report.html", "best.yaml", "confirm.yaml"
DEFINITION_FILE, DEMO_PICTURE_FILE = "definition.yaml", "annotated.jpg"
STUDY_FILES = (REPORT_FILE, "table.md", "table.tex", "table.csv", "table.json")
SWEEP_FILES = (REPORT_FILE, "table.csv", BEST_FILE, CONFIRMATION_FILE)


class Experiment(Frozen):
    name: str = Field(pattern=r"^\w[\w .+-]*$")
    data: str | None = None
    format: str | None = None
    baseline: dict[str, Any] = Field(default_factory=dict)
    promote: str | None = None  # a name in the registry, for the winner


class Promotion(Frozen):
    """What came of `promote`."""

    name: str
    version: int
    is_live: bool
    reason: str

    def summary(self) -> str:
        reference = f"{self.name}@{self.version}"
        if self.is_live:
            return f"The winner is live as {reference}: {self.reason}."
        return f"The winner was not made live: {self.reason}. `roadsight alias {reference}` would make it so."
