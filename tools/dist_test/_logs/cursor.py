"""Strips the kubelet's timestamps from a log, and by them resumes it without a repeat or a gap."""

import datetime
import re

_STAMP = rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)"
_STAMP_AT_START = re.compile(rb"(%s) " % _STAMP)
_STAMP_AFTER_NEWLINE = re.compile(rb"\n%s " % _STAMP)
_LINES_OF_ONE_STAMP = re.compile(rb"(%s ).*\n(?:\1.*\n)*+" % _STAMP)
_PART_OF_A_STAMP = re.compile(rb"\d[-+:.\dTZ]*")
# The kubelet's own words, which it sends with status 200 and without a timestamp.
_NOTICE = re.compile(
    rb"unable to retrieve container logs for|rpc error: code = |failed to (?:create fsnotify"
    rb"|try resolving symlinks|open log file|read log file|watch directory)"
)
_LONGEST_NOTICE = 1024


class Cursor:
    """Follows one log through any number of streams.

    Attributes:
        notice: What the kubelet said in place of the log, or of its rest, in this stream.
        has_found_its_place: This stream has shown the last line of those before it, if any.
            If it goes on without that line, the log has been rotated in between.
    """

    def __init__(self) -> None:
        self.notice = ""
        self.is_within_line = False
        self.has_found_its_place = True
        self._stamp = b""
        self._first_of_second = b""
        self._bytes_with_stamp = 0
        self._held = b""
        self._to_skip: int | None = None
        self._is_old = False
        self._is_replaying = False

    def begin(self) -> dict[str, str]:
        """Starts on a new stream, and returns the query that asks for it."""
        self.notice, self.is_within_line, self._held = "", False, b""
        self._to_skip = self._bytes_with_stamp if self._stamp or self._bytes_with_stamp else None
        self.has_found_its_place, self._is_replaying = not self._stamp, False
        # A stream can begin with the rest of a long line from the second before.
        self._is_old = bool(self._stamp)
        if not self._stamp:
            return {"timestamps": "true"}
        # The server takes whole seconds only.
        return {"timestamps": "true", "sinceTime": re.sub(r"\.\d+", "", self._stamp.decode())}

    @property
    def has_lines(self) -> bool:
        return bool(self._stamp)

    @property
    def time_of_last_line(self) -> float | None:
        return _seconds(self._stamp) if self._stamp else None

    def time_of_new_start(self, first_chunk: bytes) -> float | None:
        """Returns when a stream's first line was written, unless it is one that was read before."""
        first = _STAMP_AT_START.match(first_chunk)
        if first is None or first[1] == self._first_of_second:
            return None
        return _seconds(first[1]) if _in_order(first[1]) > _in_order(self._stamp) else None

    def feed(self, chunk: bytes) -> bytes:
        """Returns what is new in `chunk`."""
        data, self._held = self._held + chunk, b""
        start = data.rfind(b"\n") + 1
        is_line_start = start > 0 or not self.is_within_line
        is_short = len(data) - start < _LONGEST_NOTICE
        if is_line_start and is_short and not _STAMP_AT_START.match(data, start):
            data, self._held = data[:start], data[start:]
        return self._take(data)

    def end(self) -> bytes:
        """Returns what was held back, once a stream has ended in good order."""
        held, self._held = self._held, b""
        return b"" if _PART_OF_A_STAMP.fullmatch(held) else self._take(held)

    def _take(self, data: bytes) -> bytes:
        pieces, position = [], 0
        # Stamp by stamp up to the first line that is new and has one; from there, all at once.
        while position < len(data):
            stamped = None if self.is_within_line else _STAMP_AT_START.match(data, position)
            if stamped and self._to_skip is None:
                pieces.append(self._take_lines(data[position:]))
                break
            if stamped and (alike := _LINES_OF_ONE_STAMP.match(data, position)):
                end = alike.end()
                text = data[stamped.end() : end].replace(b"\n" + stamped[0], b"\n")
            else:
                end = data.find(b"\n", position) + 1 or len(data)
                text = data[stamped.end() if stamped else position : end]
            if not stamped and not self.is_within_line and _NOTICE.match(text):
                self.notice = text.decode(errors="replace").strip()
            else:
                pieces.append(self._take_line(stamped and stamped[1], text))
                self.is_within_line = not data.endswith(b"\n", 0, end)
            position = end
        return b"".join(pieces)

    def _take_line(self, stamp: bytes | None, text: bytes) -> bytes:
        if stamp is not None:
            self.has_found_its_place |= stamp == self._stamp
            # stdout and stderr are stamped apart, so an earlier line can have a later stamp.
            self._is_replaying |= stamp == self._first_of_second
            self._is_replaying &= not self.has_found_its_place
            self._is_old = self._is_replaying or _in_order(stamp) < _in_order(self._stamp)
            if not self._is_old and stamp != self._stamp:
                if stamp[:19] != self._stamp[:19]:
                    self._first_of_second = stamp
                self._stamp, self._bytes_with_stamp, self._to_skip = stamp, 0, None
        if self._to_skip is not None:
            if self._is_old:
                return b""
            text, self._to_skip = text[self._to_skip :], max(self._to_skip - len(text), 0) or None
        self._bytes_with_stamp += len(text)
        return text

    def _take_lines(self, lines: bytes) -> bytes:
        marked = b"\n" + lines
        text = _STAMP_AFTER_NEWLINE.sub(b"\n", marked)[1:]
        position = len(marked)
        while not (last := _STAMP_AT_START.match(marked, position + 1)):
            position = marked.rfind(b"\n", 0, position)
        if last[1][:19] != self._stamp[:19]:
            first = _STAMP_AT_START.match(marked, marked.find(b"\n" + last[1][:19]) + 1)
            self._first_of_second = (first or last)[1]
        if last[1] == self._stamp:
            self._bytes_with_stamp += len(text)
        else:
            with_stamp = marked[marked.find(b"\n" + last[0]) :]
            self._stamp = last[1]
            self._bytes_with_stamp = len(_STAMP_AFTER_NEWLINE.sub(b"\n", with_stamp)) - 1
        self.is_within_line = not lines.endswith(b"\n")
        return text


def _seconds(stamp: bytes) -> float:
    return datetime.datetime.fromisoformat(stamp.decode()).timestamp()


def _in_order(stamp: bytes) -> tuple[bytes, bytes]:
    """Old kubelets drop a fraction's trailing zeros."""
    fraction = re.match(rb"\.(\d+)", stamp[19:])
    return stamp[:19], (fraction[1] if fraction else b"").ljust(9, b"0")
