"""Images that were resized after they were labelled."""

from collections import defaultdict
from collections.abc import Sequence

from data_connectors.cleaning import OUTSIDE, CleanImage, Mismatch, by_split, some_of
from data_connectors.problems import Problem, too_many_unreadable

MAX_STRAY_FRACTION = 0.02  # of the boxes, which may pass the edge of the image that they were drawn on
MIN_BOXES_TO_TELL = 20  # so many do not all lie in one corner by chance
MAX_OUTSIDE_FRACTION, MIN_BOXES_OUTSIDE = 0.1, 5


def fit_to_sizes(images: Sequence[CleanImage], address: str) -> tuple[list[CleanImage], list[Problem]]:
    """Scale the boxes that count in another size than their image's. Images of one stated and real size go together."""
    alike: dict[tuple[tuple[int, int] | None, ...], list[Mismatch]] = defaultdict(list)
    for image in images:
        if image.mismatch:
            alike[image.mismatch.stated, image.size].append(image.mismatch)
    frames = {sizes: _frame_of_boxes(mismatches, sizes[1]) for sizes, mismatches in alike.items()}

    fitted, doubts = [], {}
    for image in images:
        if image.mismatch and image.size:
            stated, scaled = image.mismatch.stated, image.mismatch.scaled
            fault = "its labels say {}x{} and it is {}x{}".format(*stated, *image.size)
            if (frame := frames[stated, image.size]) == image.size:
                outcome = "its boxes fit it as they are"
            elif frame and scaled:
                image, outcome = scaled, "its boxes were scaled"
            else:
                doubts[image.key] = fault
                image.size, image.problems = None, [problem for problem in image.problems if problem.fatal]
                outcome = "its boxes may count in either size; left out"
            image.problems.append(Problem("image of another size", image.key, f"{fault}; {outcome}"))
        fitted.append(image)

    refusals = []
    for split, members in by_split(fitted).items():
        doubted = [image.key for image in members if image.key in doubts]
        if split != "unlisted" and too_many_unreadable(len(doubted), len(members)):
            refusals.append(
                f"{some_of(len(doubted), len(members), split)} are of another size than their labels state, such as "
                f"{doubted[0]}: {doubts[doubted[0]]}. They may have been scaled, cropped, padded or turned"
            )
        elif split != "unlisted" and (lost := _lost_boxes(members)):
            refusals.append(lost)
    advice = "Use the images that were labelled, or correct the labels"
    return fitted, [Problem("labels do not fit", address, f"{cause}. {advice}", fatal=True) for cause in refusals]


def _frame_of_boxes(mismatches: Sequence[Mismatch], real: tuple[int, int] | None) -> tuple[int, int] | None:
    """The size that the boxes count in, if they show it."""
    stated, boxes = mismatches[0].stated, sum(item.boxes for item in mismatches)
    passes_real = sum(item.beyond_real for item in mismatches) > MAX_STRAY_FRACTION * boxes
    passes_stated = sum(item.beyond_stated for item in mismatches) > MAX_STRAY_FRACTION * boxes
    if passes_real or passes_stated or not boxes:
        return None if passes_real and passes_stated else stated if passes_real else real
    if real and stated[0] <= real[0] and stated[1] <= real[1]:
        return stated  # the labels agree with themselves, and leave the added part of the image empty
    return real if boxes >= MIN_BOXES_TO_TELL else None


def _lost_boxes(images: Sequence[CleanImage]) -> str | None:
    """Where labels state no size, only the boxes that miss their images show that these were shrunk."""
    outside = [problem for image in images for problem in image.problems if problem.kind == OUTSIDE]
    total = len(outside) + sum(len(image.names) for image in images)
    if len(outside) < max(MIN_BOXES_OUTSIDE, MAX_OUTSIDE_FRACTION * total):
        return None
    return f"{len(outside)} of {total} boxes lie outside their images, as after a resize, such as {outside[0].where}"
