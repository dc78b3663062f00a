import math

import numpy as np
from PIL import Image, ImageDraw

from data_connectors.images import Pixels
from roadsight.inference.prediction import Prediction

# Okabe and Ito's colours, which stay apart under colour blindness.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#999999")

_LEGIBLE_SIDE = 1000


def annotate(pixels: Pixels, prediction: Prediction) -> Pixels:
    """The picture with its detections drawn on. A small one is enlarged, so that labels do not hide the objects."""
    zoom = math.ceil(_LEGIBLE_SIDE / max(pixels.shape[:2]))
    picture = Image.fromarray(pixels).resize((pixels.shape[1] * zoom, pixels.shape[0] * zoom))
    draw = ImageDraw.Draw(picture)
    labels = sorted({detection["label"] for detection in prediction["detections"]})
    for detection in reversed(prediction["detections"]):
        colour = PALETTE[labels.index(detection["label"]) % len(PALETTE)]
        x1, y1, x2, y2 = (side * zoom for side in detection["box"])
        text, corner = f"{detection['label']} {detection['score']:.2f}", (x1 + 1, max(y1 - 14, 0))
        draw.rectangle((x1, y1, x2, y2), outline=colour, width=2)
        draw.text(corner, text, fill="white", font_size=12, stroke_width=2, stroke_fill=colour)
    return np.asarray(picture)
