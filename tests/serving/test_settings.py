import pytest

import roadsight
from roadsight.errors import RoadsightError
from roadsight.serving.settings import ServeSettings


@pytest.mark.parametrize(
    ("given", "resources", "expected"),
    [
        ({}, {"CPU": 2}, (2, 0, 1)),
        ({}, {"CPU": 16}, (4, 0, 4)),
        ({"min_replicas": 2}, {"CPU": 2}, (1, 0, 2)),
        ({"max_replicas": 9, "gpus": 0}, {"CPU": 8, "GPU": 4}, (4, 0, 2)),
        ({}, {"CPU": 8, "GPU": 4}, (2, 1, 4)),
        ({"gpus": 0.5}, {"CPU": 16, "GPU": 1}, (4, 0.5, 2)),
    ],
)
def test_replicas_fit_the_machine(given, resources, expected):
    settings = ServeSettings(**given).fitted(resources)
    assert (settings.cpus, settings.gpus, settings.max_replicas) == expected


@pytest.mark.parametrize("given", [{"cpus": 3}, {"gpus": 1}, {"min_replicas": 3}])
def test_replicas_that_would_never_start_are_refused(given):
    with pytest.raises(RoadsightError, match="this machine has 2 and 0"):
        ServeSettings(**given).fitted({"CPU": 2})


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"host": "0.0.0.0"}, "needs a token"),
        ({"model": "folder"}, "either a MODEL or a registry"),
        ({"max_replica": 1}, "the nearest is 'max_replicas'"),
        ({"min_replicas": 2, "max_replicas": 1}, "below min_replicas"),
    ],
)
def test_a_mistake_is_named(given, cause, tmp_path):
    with pytest.raises(RoadsightError, match=cause), roadsight.serve(registry=tmp_path, **given):
        pass
