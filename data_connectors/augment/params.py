"""Every random choice for a batch. It holds no pixels, so a CPU or a GPU can render it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from data_connectors.augment.draws import Floats
from data_connectors.augment.geometry import Flags, Whole
from data_connectors.cache import Source
from data_connectors.dataset import Boxes


class Labels(NamedTuple):
    """The boxes of a batch, in pixels of their samples."""

    boxes: Boxes
    classes: Whole
    valid_mask: Flags  # the others are ignored regions
    samples: Whole  # each box's place in the batch


class AugmentParams(NamedTuple):
    width: int
    height: int

    # One entry for each tile that is in use.
    sources: Sequence[Source]
    places: Whole  # its sample, layer and quadrant
    tiles: Whole  # left, top, right, bottom
    inverses: Floats  # the 2x3 matrix from a pixel of the sample to one of the source, counted from pixel centres

    # One entry for each sample.
    mixes: Floats  # the second layer's fraction
    colours: Floats
    noises: Floats  # standard deviations, in levels of 255
    seeds: Whole

    all_labels: Labels
    label_tiles: Whole

    def labels(self, readable: Sequence[bool]) -> Labels:
        """Without those of the tiles whose images could not be read."""
        kept = np.array(readable)[self.label_tiles]
        return Labels(*(column[kept] for column in self.all_labels))
