import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from data_connectors.images import MAX_JPEG_SIDE, Pixels, scaled_size
from roadsight.inference.detections import Detections

# Okabe and Ito's colours, which stay apart under colour blindness.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#999999")

_LEGIBLE_SIDE = 1000


class Mark(NamedTuple):
    box: Sequence[float]
    text: str
    colour: str


def marked(pixels: Pixels, marks: Iterable[Mark], zoom: float) -> Pixels:
    """The picture enlarged `zoom` times, so that labels do not hide the objects, with boxes drawn on."""
    picture = Image.fromarray(pixels).resize(scaled_size(pixels.shape[1], pixels.shape[0], zoom))
    draw = ImageDraw.Draw(picture)
    for box, text, colour in marks:
        x1, y1, x2, y2 = (side * zoom for side in box)
        draw.rectangle((x1, y1, x2, y2), outline=colour, width=2)
        draw.text((x1 + 1, max(y1 - 14, 0)), text, fill="white", font_size=12, stroke_width=2, stroke_fill=colour)
    return np.asarray(picture)


def annotate(pixels: Pixels, detections: Detections) -> Pixels:
    """Draw each object's box, class and score, at a size that is legible and fits a JPEG."""
    marks = []
    for box, label, score in zip(detections.boxes.tolist(), detections.labels, detections.scores, strict=True):
        marks.append(Mark(box, f"{detections.classes[label]} {score:.2f}", PALETTE[label % len(PALETTE)]))
    marks.reverse()  # so that the best lie on top
    side = max(pixels.shape[:2])
    return marked(pixels, marks, zoom=min(math.ceil(_LEGIBLE_SIDE / side), MAX_JPEG_SIDE / side))
