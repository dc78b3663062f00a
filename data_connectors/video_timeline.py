"""Number a video's frames and judge whether it is whole, from timestamps and from what FFmpeg reports.

A container's frame count proves nothing: it is often the duration times a nominal rate, or includes frames that an edit
list hides. Nor does a gap in time, which a variable rate has too. A gap is lost frames only next to a reported fault.
"""

import re

_ERROR_LEVEL = 16  # FFmpeg's; warnings and notices are higher
_CUT_SHORT = re.compile("ended prematurely|partial file")
_BROKEN_CONTAINER = re.compile(f"{_CUT_SHORT.pattern}|EBML|exceeds containing|asf bad header")
# These also come from files that were joined, and from the sound.
_SUSPICIOUS = re.compile("Packet corrupt|Packet mismatch|PES packet size|incomplete packet")
# Sound files give these: cameras that bend the standard, and cuts within a group of pictures.
_HARMLESS = re.compile("APP fields|mmco: unref short|co located POCs|number of reference frames|SEI|Found EOI before")
# A recording that starts between keyframes refers to what came before it.
_HARMLESS_AT_START = re.compile(
    "non-existing [PS]PS|[PSV]PS (id out of range|.* does not exist)|no frame!|decode_slice_header|frame dimensions"
    "|[Mm]issing reference|reference picture missing|Could not find ref|frame RPS|undecodable NALU|first frame is no"
)
_START_FRAMES = 16
MAX_LEAD = 64  # frames by which a report may precede its place, for the decoder's threads and reordering
MAX_PROBED = 300  # frames that FFmpeg may read ahead as it opens a file
MAX_SMEARED = 300  # frames to wait for a keyframe after a loss; some streams renew the picture without any
MAX_UNEVEN_FRACTION = 0.02  # of the intervals, for a rate to count as constant
MAX_SECONDS_BACK = 1  # more is a new clock, as where two recordings were joined


class Timeline:
    def __init__(self, rate: float, stated_frames: int) -> None:
        """`stated_frames` is the length in steps of 1 / `rate` where the container states it exactly, and else 0."""
        self.number, self.seconds = -1, -1 / rate  # of the latest frame
        self.is_lost = False  # the frames from here on cannot be numbered
        self._rate, self._stated_frames = rate, stated_frames
        self._offset = 0.0
        self._decoded = self._kept = self._uneven = 0
        self._longest_step = 1
        self._suspect_until = self._damaged_until = self._smeared_until = -1
        self._damage: tuple[float, str] | None = None
        self._is_cut_short = False

    def hear(self, level: int, message: str, while_opening: bool = False) -> None:
        """Take a line of FFmpeg's log. On opening it tries every stream, and a video decoder's errors come again."""
        is_harmless = _HARMLESS.search(message) or (
            self._decoded < _START_FRAMES and _HARMLESS_AT_START.search(message)
        )
        until = MAX_PROBED if while_opening else self._decoded + MAX_LEAD
        is_error = level <= _ERROR_LEVEL or message.startswith("concealing")
        if _CUT_SHORT.search(message):
            self._is_cut_short = True
        elif is_error and (_BROKEN_CONTAINER.search(message) if while_opening else not is_harmless):
            self._note_damage(message)
            self._damaged_until = max(self._damaged_until, until)
        elif is_harmless or not _SUSPICIOUS.search(message):
            return
        self._suspect_until = max(self._suspect_until, until)

    def place(self, timestamp: float, is_keyframe: bool) -> bool:
        """Move on to the next decoded frame. False for one that comes out of order or builds on lost ones."""
        is_damaged, is_suspect = self._decoded <= self._damaged_until, self._decoded <= self._suspect_until
        if not self._decoded and not is_damaged:
            self._offset = -timestamp
        self._decoded += 1
        seconds = timestamp + self._offset
        if timestamp == 0:  # OpenCV's answer for a frame that has no timestamp
            seconds = self.seconds + 1 / self._rate
        elif seconds <= self.seconds and is_damaged:
            return False
        elif seconds < self.seconds - MAX_SECONDS_BACK:
            self._offset += self.seconds + 1 / self._rate - seconds
            seconds = timestamp + self._offset

        steps = round((seconds - self.seconds) * self._rate)
        if steps > 1 and is_suspect:
            self._note_damage("a packet is corrupt")
            if self._uneven > MAX_UNEVEN_FRACTION * self._decoded:
                self.is_lost = True
                return False
            self._damaged_until = max(self._damaged_until, self._decoded + MAX_LEAD)
            self._smeared_until = self._decoded + MAX_SMEARED
            self.number += steps - 1
        elif steps != 1:
            self._uneven += 1
            self._longest_step = max(self._longest_step, steps)
        self.number += 1
        self.seconds = max(seconds, self.seconds, 0)
        if self._decoded < self._smeared_until and not is_keyframe:
            return False
        self._smeared_until = 0
        self._kept += 1
        return True

    def fault(self) -> str | None:
        """What is wrong with the video, once its last frame is placed."""
        if self.number < 0:
            return "not a video that can be decoded"
        faults = []
        if self._damage:
            (seconds, cause), lost = self._damage, self.number + 1 - self._kept
            faults.append(
                f"it is damaged near {seconds:.1f} s ({cause})" + f", and loses {lost} of its frames" * bool(lost)
            )
        # The last frames of a stream may have no timestamps to show how long they last.
        steps = round((self.seconds - self._offset) * self._rate) + 3 * self._longest_step
        if self.is_lost:
            faults.insert(0, f"it is read only up to frame {self.number}, as its rate varies and frames are missing")
        elif self._is_cut_short or steps < self._stated_frames:
            faults.insert(0, f"it ends after {self.number + 1} frames, at {self.seconds:.1f} s, and is cut short")
        return "; ".join(faults) or None

    def _note_damage(self, cause: str) -> None:
        self._damage = self._damage or (max(self.seconds, 0), cause)
