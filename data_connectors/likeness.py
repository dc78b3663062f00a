"""Find near-identical pictures, mirrored and turned ones too, without comparing each with every other."""

import hashlib
from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from data_connectors.images import Pixels
from data_connectors.records import Indices

Hashes = NDArray[np.uint8]  # (n, HASH_BYTES)

HASH_BYTES, DIGEST_BYTES = 32, 8
MAX_DIFFERENT_BITS = 40  # a re-encoded copy differs in under 10, and unrelated drone frames in over 70
ORIENTATIONS = 8  # each is three bits: 1 mirrors left and right, 2 top and bottom, and 4 then swaps x and y

_THUMBNAIL, _FREQUENCIES = 64, 16
_NEIGHBOURS = range(-2, 2)


def signature(pixels: Pixels) -> bytes | None:
    """A perceptual hash, which is the signs of the 256 coarsest frequencies, and then a digest of the exact picture.

    A blank picture has none.
    """
    small = cv2.resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), (_THUMBNAIL, _THUMBNAIL), interpolation=cv2.INTER_AREA)
    if small.std() < 1:
        return None
    coarse = cv2.dct(small.astype(np.float32))[:_FREQUENCIES, :_FREQUENCIES]
    return np.packbits(coarse > 0).tobytes() + hashlib.blake2b(small.tobytes(), digest_size=DIGEST_BYTES).digest()


def in_every_orientation(hashes: Hashes) -> Hashes:
    """Row `orientation * len(hashes) + i` is picture `i` in that orientation. A mirror negates the odd frequencies."""
    signs = np.unpackbits(hashes, axis=1).reshape(-1, _FREQUENCIES, _FREQUENCIES)
    odd = np.arange(_FREQUENCIES, dtype=np.uint8) % 2
    mirrored = [signs, signs ^ odd, signs ^ odd[:, None], signs ^ odd ^ odd[:, None]]
    turned = [*mirrored, *(each.swapaxes(1, 2) for each in mirrored)]
    return np.concatenate([np.packbits(each.reshape(-1, 8 * HASH_BYTES), axis=1) for each in turned])


def different_bits(hashes: Hashes, others: Hashes) -> Indices:
    """The Hamming distances between two arrays of hashes, which are broadcast."""
    return np.bitwise_count((hashes ^ others).view(np.uint64)).sum(axis=-1, dtype=np.int64)


def candidates(wanted: Hashes, among: Hashes) -> Iterator[tuple[Indices, Indices]]:
    """Many times over: for each wanted hash one of the others that may be close, and in how many bits they differ.

    Hashes that differ in few bits agree on some long run of them. So the others are sorted once from each byte
    onwards, and only a hash's neighbours in those orders are compared with it: n log n, however many are alike.
    """
    for start in range(HASH_BYTES):
        run = np.arange(start, start + 8) % HASH_BYTES
        keys, wanted_keys = (side.take(run, axis=1).view(">u8").ravel().astype(np.uint64) for side in (among, wanted))
        order = keys.argsort(kind="stable")
        places = keys[order].searchsorted(wanted_keys)
        for step in _NEIGHBOURS:
            found = order.take(places + step, mode="clip")
            yield found, different_bits(wanted, among[found])


def nearest(wanted: Hashes, among: Hashes) -> tuple[Indices, Indices]:
    """For each wanted hash, the closest that was found among the others, and in how many bits they differ."""
    best, distance = np.zeros(len(wanted), np.int64), np.full(len(wanted), 8 * HASH_BYTES)
    for found, bits in candidates(wanted, among):
        best, distance = np.where(bits < distance, found, best), np.minimum(bits, distance)
    return best, distance
