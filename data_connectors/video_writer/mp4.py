"""An MP4 file with one track of H.264 (ISO/IEC 14496-12 and -15)."""

import struct
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

TICKS_PER_SECOND = 90_000

_IDENTITY = struct.pack(">9I", 1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30)
_VERSION_1 = 1 << 24  # of a box: its times have 64 bits


class Mp4File:
    def __init__(self, file: BinaryIO, size: tuple[int, int], sequence: bytes, picture: bytes) -> None:
        """`sequence` and `picture` are the encoder's parameter sets."""
        self._file, self._size, self._sequence, self._picture = file, size, sequence, picture
        self._lengths: list[int] = []
        self._keyframes: list[int] = []
        file.write(_box(b"ftyp", b"isom", bytes(4), b"isomavc1"))
        self._start = file.tell()
        file.write(bytes(16))  # for the header of the frames' box, once their length is known

    def add(self, unit: bytes, is_keyframe: bool) -> None:
        self._file.writelines([len(unit).to_bytes(4), unit])
        self._lengths.append(4 + len(unit))
        if is_keyframe:
            self._keyframes.append(len(self._lengths))

    def finish(self, durations: Sequence[int]) -> None:
        """Write the index, given each frame's duration in ticks."""
        ticks, (width, height) = sum(durations), self._size
        clock = struct.pack(">I16xIQ", _VERSION_1, TICKS_PER_SECOND, ticks)
        location = _box(b"dinf", _box(b"dref", struct.pack(">4xI", 1), _box(b"url ", struct.pack(">I", 1))))
        media = _box(
            b"mdia",
            _box(b"mdhd", clock, struct.pack(">H2x", 0x55C4)),  # no language
            _box(b"hdlr", struct.pack(">8x4s13x", b"vide")),
            _box(b"minf", _box(b"vmhd", struct.pack(">I8x", 1)), location, self._sample_table(durations)),
        )
        track = struct.pack(">I16xI4xQ16x36sII", _VERSION_1 | 3, 1, ticks, _IDENTITY, width << 16, height << 16)
        movie = _box(b"mvhd", clock, struct.pack(">IH10x36s24xI", 1 << 16, 1 << 8, _IDENTITY, 2))
        self._file.write(_box(b"moov", movie, _box(b"trak", _box(b"tkhd", track), media)))
        self._file.seek(self._start)
        self._file.write(struct.pack(">I4sQ", 1, b"mdat", 16 + sum(self._lengths)))

    def _sample_table(self, durations: Sequence[int]) -> bytes:
        sequence, picture = (len(unit).to_bytes(2) + unit for unit in (self._sequence, self._picture))
        codec = _box(b"avcC", b"\1", self._sequence[1:4], b"\xff\xe1", sequence, b"\1", picture)
        entry = _box(b"avc1", struct.pack(">6xH16xHHII4xH32xHh", 1, *self._size, 72 << 16, 72 << 16, 1, 24, -1), codec)
        return _box(
            b"stbl",
            _box(b"stsd", struct.pack(">4xI", 1), entry),
            _box(b"stts", bytes(4), _table([(1, duration) for duration in durations])),
            _box(b"stss", bytes(4), _table(self._keyframes)),
            _box(b"stsc", bytes(4), _table([(1, len(self._lengths), 1)])),  # all frames are one chunk
            _box(b"stsz", bytes(8), _table(self._lengths)),
            _box(b"stco", bytes(4), _table([self._start + 16])),
        )


def _box(kind: bytes, *parts: bytes) -> bytes:
    content = b"".join(parts)
    return (8 + len(content)).to_bytes(4) + kind + content


def _table(rows: Sequence[object]) -> bytes:
    return len(rows).to_bytes(4) + np.array(rows, ">u4").tobytes()
