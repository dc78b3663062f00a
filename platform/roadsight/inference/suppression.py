"""From a batch's candidates to its detections, on their device."""

import re
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from model_defs.detector import Candidates

# The best candidates go on to NMS: one for each 100 input pixels, within these bounds.
_PIXELS_PER_CANDIDATE, MIN_CANDIDATES, MAX_CANDIDATES = 100, 1_000, 30_000
_LIKELY_SCORE = 0.05  # these go on even past that count, since each car of a full car park has several
MAX_IN_ONE_NMS = 20_000  # its memory on a GPU grows with the square

_TWIN_IOU = 0.75  # two vehicles side by side, or one behind another, overlap by less
_TWIN_SCORE_FACTOR = 0.01
_PERSON = re.compile(r"person|people|pedestrian|rider|driver|cyclist|human|child|\b(wo)?man\b", re.IGNORECASE)


def best_in_frame(found: Candidates, scaled: tuple[int, int], original: tuple[int, int]) -> Candidates:
    """The best candidates, moved from the `scaled` (width, height) to the `original`, and clipped to it."""
    most = min(max(scaled[0] * scaled[1] // _PIXELS_PER_CANDIDATE, MIN_CANDIDATES), MAX_CANDIDATES)
    if len(found.scores) > most:
        found = found.take(_best_of_each_image(found, most))
    boxes = found.boxes.double().view(-1, 2, 2)
    axes = [(boxes[..., axis] * (original[axis] / scaled[axis])).clamp(0, original[axis]) for axis in range(2)]
    boxes = torch.stack(axes, dim=2).view(-1, 4)
    return found._replace(boxes=boxes).take((boxes[:, 2:] - boxes[:, :2] >= 0.5).all(dim=1).nonzero()[:, 0])


def suppress(found: Candidates, images: int, iou: float) -> Candidates:
    """Each image's boxes from the best down, less those that overlap a better one of their class by over `iou`."""
    return found.take(_kept_in_batch(found, images, iou))


def people_among(classes: Sequence[str], device: torch.device) -> Tensor:
    """1 for each class of people, whose box may be as large as that of what they ride, and 0 for the others."""
    return torch.tensor([bool(_PERSON.search(name)) for name in classes], dtype=torch.long, device=device)


def demote_twins(found: Candidates, images: int, iou: float, people: Tensor) -> Candidates:
    """Scale down the score of a box that repeats a better one under another class.

    Such a box then passes no working threshold, and still counts towards its class's recall when AP is taken.
    """
    kept = _kept_in_batch(found._replace(labels=people[found.labels]), images, max(iou, _TWIN_IOU))
    scores = found.scores * torch.full_like(found.scores, _TWIN_SCORE_FACTOR).index_fill_(0, kept, 1)
    return found._replace(scores=scores).take(scores.argsort(descending=True, stable=True))


def _kept_in_batch(found: Candidates, images: int, iou: float) -> Tensor:
    if images == 1 or len(found.scores) <= MAX_IN_ONE_NMS:
        return _kept(found, images, iou)
    owned = [(found.images == image).nonzero()[:, 0] for image in range(images)]
    return torch.cat([own[_kept(found.take(own), images, iou)] for own in owned])


def _best_of_each_image(found: Candidates, most: int) -> Tensor:
    order = found.scores.argsort(descending=True, stable=True)
    owners, regrouped = found.images[order].sort(stable=True)
    ranks = torch.arange(len(order), device=order.device) - torch.searchsorted(owners, owners)
    best_first = order[regrouped]
    is_likely = found.scores[best_first] >= _LIKELY_SCORE
    return best_first[(ranks < most) | (is_likely & (ranks < MAX_CANDIDATES))]


def _kept(found: Candidates, images: int, iou: float) -> Tensor:
    groups = found.labels * images + found.images
    if not len(groups):
        return groups
    if found.boxes.is_cuda:  # one call, with each group moved clear of the others; doubles keep the move exact enough
        from torchvision.ops import nms

        return nms(found.boxes + groups[:, None] * (found.boxes.max() + 1), found.scores.double(), iou)

    # OpenCV's, since importing torchvision takes over a second.
    boxes, scores, owners = found.boxes.numpy(), found.scores.numpy(), groups.numpy()
    rectangles = np.column_stack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
    members = [np.flatnonzero(owners == group) for group in np.unique(owners)]
    kept = np.concatenate(
        [own[list(cv2.dnn.NMSBoxes(rectangles[own].tolist(), scores[own].tolist(), 0, iou))] for own in members]
    )
    return torch.from_numpy(kept[np.argsort(-scores[kept], kind="stable")])
