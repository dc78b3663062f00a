"""From a batch's candidates to its detections, on their device."""

import torch
from torch import Tensor
from torchvision.ops import batched_nms, nms

from model_defs.detector import Candidates

# The best candidates go on to NMS: one for each 100 input pixels, within these bounds.
_PIXELS_PER_CANDIDATE, _FEWEST_CANDIDATES, _MOST_CANDIDATES = 100, 1_000, 30_000
_MOST_IN_ONE_NMS = 20_000  # its memory grows with the square


def suppress(
    found: Candidates, images: int, scaled: tuple[int, int], original: tuple[int, int], iou: float
) -> Candidates:
    """Boxes in pixels of the `original` (width, height), each image's from the best down."""
    most = min(max(scaled[0] * scaled[1] // _PIXELS_PER_CANDIDATE, _FEWEST_CANDIDATES), _MOST_CANDIDATES)
    if len(found.scores) > most:
        found = _take(found, _best_of_each_image(found, most))
    boxes = found.boxes.double().view(-1, 2, 2)
    axes = [(boxes[..., axis] * (original[axis] / scaled[axis])).clamp(0, original[axis]) for axis in range(2)]
    boxes = torch.stack(axes, dim=2).view(-1, 4)
    found = _take(found._replace(boxes=boxes), (boxes[:, 2:] - boxes[:, :2] >= 0.5).all(dim=1).nonzero()[:, 0])
    if images == 1 or len(found.scores) <= _MOST_IN_ONE_NMS:
        return _take(found, _kept(found, images, max(original), iou))
    owned = [(found.images == image).nonzero()[:, 0] for image in range(images)]
    return _take(found, torch.cat([own[_kept(_take(found, own), images, max(original), iou)] for own in owned]))


def _best_of_each_image(found: Candidates, most: int) -> Tensor:
    order = found.scores.argsort(descending=True, stable=True)
    owners, regrouped = found.images[order].sort(stable=True)
    ranks = torch.arange(len(order), device=order.device) - torch.searchsorted(owners, owners)
    return order[regrouped[ranks < most]]


def _kept(found: Candidates, images: int, extent: int, iou: float) -> Tensor:
    groups, scores = found.labels * images + found.images, found.scores.double()
    if found.boxes.is_cuda:  # one call, with each group moved clear of the others; doubles keep the move exact enough
        return nms(found.boxes + groups[:, None] * (extent + 1), scores, iou)
    return batched_nms(found.boxes, scores, groups, iou)


def _take(found: Candidates, rows: Tensor) -> Candidates:
    return Candidates(*(part[rows] for part in found))
