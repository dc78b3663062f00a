"""What the dashboard leaves in a job's folder for the job to read."""

import time
from typing import Literal

from data_connectors.storage import Store
from roadsight.documents import Stored
from roadsight.training.launch import Resources
from roadsight.training.run import Failure

Verb = Literal["tune", "ablate"]


class Launch(Stored):
    """The latest attempt. Its end is stored because a cluster forgets its jobs."""

    FILE = "launch.json"

    job: str  # its name in the Ray Jobs API
    verb: Verb
    resources: Resources
    registry: str
    started: float  # in seconds since 1970
    ended: float | None = None  # if it was stopped, or has failed
    failure: Failure | None = None

    def end(self, out: Store, failure: Failure | None = None) -> None:
        self.model_copy(update={"ended": time.time(), "failure": failure}).save(out)
