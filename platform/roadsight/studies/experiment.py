"""What a study and a sweep have in common."""

from typing import Any

from pydantic import Field

from roadsight.documents import Frozen

SYNTHETIC = "synthetic"  # in place of an address: generated scenes
REPORT_FILE = "report.html"


class Experiment(Frozen):
    name: str = Field(pattern=r"^\w[\w .+-]*$")
    data: str | None = None
    format: str | None = None
    baseline: dict[str, Any] = Field(default_factory=dict)
    promote: str | None = None  # a name in the registry, for the winner
