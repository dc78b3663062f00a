"""The entry point of every job that the dashboard submits. Its argument is the job's folder."""

import logging

from data_connectors.storage import open_store
from roadsight.api.studies import ablate, tune
from roadsight.cluster.jobs import own_argument
from roadsight.dashboard.launch import Launch
from roadsight.studies.experiment import DEFINITION_FILE
from roadsight.training.run import Failure


def main() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("roadsight").setLevel(logging.INFO)
    out = open_store(own_argument())
    launch = Launch.load(out)
    try:
        work = tune if launch.verb == "tune" else ablate
        work(out.locate(DEFINITION_FILE), out=out.address, registry=launch.registry, **dict(launch.resources))
    except Exception as error:
        if Launch.load(out) == launch:  # an error that follows from a stop is no failure
            launch.end(out, Failure.of(error))
        raise


if __name__ == "__main__":
    main()
