"""The endless stream of training samples."""

import functools
from collections.abc import Sequence

import numpy as np

from data_connectors.augment import geometry
from data_connectors.augment.colour import draw_colours
from data_connectors.augment.config import AugmentConfig
from data_connectors.augment.draws import Draws, Floats
from data_connectors.augment.geometry import LAYERS, TILES, Flags, Spans, Whole
from data_connectors.augment.params import AugmentParams, Labels
from data_connectors.cache import Source, source_of
from data_connectors.dataset import Record
from data_connectors.input_config import InputConfig
from data_connectors.order import Order, SamplerConfig

_MIX_SPREAD = 0.1  # about an even blend, so that the objects of both layers show
MAX_CACHED_RECORDS = 20_000


class SampleStream:
    """A sample depends on the seed, its position and the run's length, and on nothing else."""

    def __init__(
        self,
        records: Sequence[Record],
        input_config: InputConfig,
        augment: AugmentConfig,
        sampler: SamplerConfig,
        seed: int,
    ) -> None:
        self.records = records
        self.input_config = input_config
        self.augment = augment
        self.order = Order(len(records), sampler, seed)

        @functools.lru_cache(MAX_CACHED_RECORDS)  # on a GPU, these look-ups would take half as long as a step
        def look_up(image: int) -> tuple[Record, Source]:
            record = records[image]
            return record, source_of(record, input_config.scaling)

        self._look_up = look_up

    def sources_at(self, turns: range) -> list[Source]:
        return [self._look_up(image)[1] for image in self.order.images_at(turns)]

    def draw_params(self, positions: range, length: int) -> AugmentParams:
        """The samples at `positions` of a run of `length` samples."""
        augment, size = self.augment, (self.input_config.width, self.input_config.height)
        # Every number is drawn whatever the settings, so that the rows of a study share all the choices they can.
        draws = Draws(self.order.seed, positions)
        may_combine = np.array(positions) < augment.mosaic_until * length
        is_mosaic = may_combine & (draws.unit() < augment.mosaic_chance) & (augment.mosaic != "none")
        is_mixed = may_combine & (draws.unit() < augment.mixup)
        leads = (TILES * draws.unit()).astype(np.int64) * is_mosaic
        images = self.order.choose(positions, draws.unit(LAYERS * TILES), leads).reshape(-1, LAYERS, TILES)
        layout = geometry.lay_out(size, is_mosaic, draws)
        used = (layout[..., 2] > layout[..., 0]) & (layout[..., 3] > layout[..., 1])
        used[:, 1] &= is_mixed[:, None]
        places, tiles = np.argwhere(used), layout[used]
        linear = geometry.draw_linear(augment, is_mosaic, draws)[used]

        records, sources = zip(*map(self._look_up, images[used].tolist()), strict=True)
        extents = np.array([(source.width, source.height) for source in sources], dtype=np.float64)
        stretch = extents / [(record.width, record.height) for record in records]
        owners = np.repeat(np.arange(len(records)), [len(record.labels) for record in records])
        corners = np.concatenate([record.boxes for record in records])
        ignored = np.concatenate([record.ignored for record in records])
        boxes = Spans.between(corners[:, :2], corners[:, 2:]).mapped((linear * stretch[:, None])[owners])
        frames = Spans(extents / 2, extents / 2).mapped(linear)

        rooms, chances = Spans.between(tiles[:, :2], tiles[:, 2:]), draws.signed(LAYERS, TILES, 2)[used]
        if self.input_config.windows:
            subjects = self._subjects(frames, boxes, owners, ignored, draws.unit(LAYERS, TILES, 2)[used])
            offsets = geometry.place_windows(rooms, frames, subjects, chances)
        else:
            at_joint = geometry.place_at_joint(rooms, frames, places[:, 2])
            offsets = np.where(
                is_mosaic[places[:, :1]], at_joint, geometry.place_whole(rooms, frames, augment.shift * chances)
            )
        moved, shows, shows_enough = geometry.cut_boxes(boxes, offsets[owners], tiles[owners])
        classes = np.concatenate([record.labels for record in records]).astype(np.int64)
        labels = Labels(moved[shows], classes[shows], (shows_enough & ~ignored)[shows], places[owners[shows], 0])

        is_noisy = is_mosaic & (augment.mosaic == "flip-mosaic")
        return AugmentParams(
            *size,
            sources=sources,
            places=places,
            tiles=tiles,
            inverses=_inverses(linear, offsets),
            mixes=is_mixed * (0.5 + _MIX_SPREAD * draws.signed()),
            colours=draw_colours(augment, draws),
            noises=is_noisy * 255 * augment.flip_mosaic_noise * draws.unit(),
            seeds=(draws.unit() * (1 << 31)).astype(np.int64),
            all_labels=labels,
            label_tiles=owners[shows],
        )

    def _subjects(self, frames: Spans, boxes: Spans, owners: Whole, ignored: Flags, chances: Floats) -> Spans:
        """What each window is placed on: with the chance `near_objects` one of its objects, else its whole frame."""
        objects = np.flatnonzero(~ignored)
        counts = np.bincount(owners[objects], minlength=len(chances))
        near = (counts > 0) & (chances[:, 0] < self.augment.near_objects)
        picks = counts.cumsum() - counts + (chances[:, 1] * counts).astype(np.int64)
        subjects = Spans(frames.centre.copy(), frames.half.copy())
        subjects.centre[near], subjects.half[near] = boxes.take(objects[picks[near]])
        return subjects


def _inverses(linear: Floats, offsets: Floats) -> Floats:
    """Warps count from pixel centres, and boxes from pixel corners."""
    back = np.linalg.inv(linear)
    return np.concatenate([back, back @ (0.5 - offsets)[:, :, None] - 0.5], axis=2)
