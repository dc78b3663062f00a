"""The options of `predict`."""

import os

from data_connectors.storage import Address
from data_connectors.video import is_video
from roadsight.documents import Frozen
from roadsight.errors import RoadsightError
from roadsight.inference.prediction import Backend, Filters
from roadsight.pipeline.destinations import is_coco


class PredictOptions(Frozen):
    """`roadsight.predict` describes each."""

    min_score: float | None = None
    iou: float | None = None
    classes: tuple[str, ...] | None = None

    backend: Backend = "auto"
    tiles: bool | None = None
    image_size: int | None = None
    blocks: Address | None = None

    every: int = 1
    coco_ids: Address | None = None
    num_workers: int | None = None
    address: str | None = None

    @property
    def filters(self) -> Filters:
        return Filters(self.min_score, self.iou, self.classes)

    def check(self, source: Address, out: Address | None) -> None:
        """Refuse an option that does not apply to this kind of source or output."""
        from_video = is_video(os.fspath(source))
        if from_video and (self.num_workers or self.address or self.coco_ids):
            raise RoadsightError("--num-workers, --address and --coco-ids are for images; see `roadsight data frames`")
        if self.every < 1 or (self.every > 1 and not from_video):
            raise RoadsightError("--every takes every Nth frame of a video")
        if self.coco_ids and not is_coco(out):
            raise RoadsightError("--coco-ids is for COCO results, which go to --out FILE.json")
