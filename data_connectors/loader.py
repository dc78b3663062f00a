"""Join a stream to a cache: each batch's parameters come with its frames, which were asked for well before."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from typing import NamedTuple

from data_connectors.augment.params import AugmentParams, Labels
from data_connectors.cache import FrameCache
from data_connectors.stream import SampleStream

_POOLS_AHEAD = 2


class Outcome(NamedTuple):
    labels: Labels
    unreadable: list[str]  # images whose tiles are left blank


def with_frames[Frame](
    stream: SampleStream, cache: FrameCache[Frame], batches: Iterable[range], length: int
) -> Iterator[tuple[AugmentParams, list[Future[Frame | None]]]]:
    """Yield each batch's augmentation parameters and frames, while later frames are asked for ahead."""
    asked = 0
    for positions in batches:
        params = stream.draw_params(positions, length)
        frames = cache.request(params.sources)
        first, last = stream.order.turns(positions[0]), stream.order.turns(positions[-1])
        # Some pools ahead, or a batch if that is more, but never so far that frames push each other out unused.
        room = cache.max_bytes // max(source.bytes for source in params.sources) // 2
        horizon = min(last.stop + max(_POOLS_AHEAD * len(last), last.start - first.start), first.start + room)
        cache.request(stream.sources_at(range(max(asked, first.start), horizon)))
        asked = max(asked, horizon)
        yield params, frames


def outcome[Frame](params: AugmentParams, frames: list[Frame | None]) -> Outcome:
    """A batch's labels, less those of frames that could not be read, and those frames' names."""
    readable = [frame is not None for frame in frames]
    unreadable = [source.key for source, is_read in zip(params.sources, readable, strict=True) if not is_read]
    return Outcome(params.labels(readable) if unreadable else params.all_labels, unreadable)
