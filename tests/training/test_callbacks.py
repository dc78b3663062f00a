import pytest

import roadsight
from tests.support import TINY


class Diary(roadsight.Callback):
    def __init__(self, fails_at=None):
        self.calls, self.fails_at = [], fails_at

    def on_start(self, trainer):
        self.calls.append(("start", trainer.state.step))

    def on_log(self, trainer, point):
        self.calls.append(("log", point.step))
        if point.step == self.fails_at:
            raise ValueError("no more")

    def on_end(self, trainer, result):
        self.calls.append(("end", result.steps))

    def close(self):
        self.calls.append("close")


def test_a_callback_hears_of_each_attempt_and_its_error_loses_no_checkpoint(scenes, tmp_path):
    first, second, settings = Diary(fails_at=10), Diary(), TINY | {"steps": 25}
    with pytest.raises(roadsight.RoadsightError, match="no more"):
        roadsight.train(scenes, tmp_path, callbacks=[first], **settings)
    roadsight.train(scenes, tmp_path, callbacks=[second], **settings)
    assert first.calls == [("start", 0), ("log", 10), "close"]
    assert second.calls == [("start", 10), ("log", 20), ("log", 25), ("end", 25), "close"]
