"""Turns a file's bytes into text, whichever editor or shell saved it."""

import codecs
import os
import re
from pathlib import Path
from typing import IO

from _dist_test_formats.errors import FormatError

MAX_BYTES = 16 * 2**20

# UTF-32 comes first, since its little-endian mark starts with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
# With no mark, the zero bytes of a first character in ASCII give the encoding away.
_ZEROS = (
    (rb"[^\0]\0\0\0", "utf-32-le"),
    (rb"\0\0\0[^\0]", "utf-32-be"),
    (rb"[^\0]\0", "utf-16-le"),
    (rb"\0[^\0]", "utf-16-be"),
)


def read_file(path: str | os.PathLike[str]) -> str:
    """Returns the text of a file, or raises FormatError."""
    source = os.fspath(path)
    try:
        with Path(source).open("rb") as stream:
            return read_stream(stream, source)
    except OSError as error:
        raise FormatError(source, None, f"cannot read it: {error.strerror}") from None


def read_stream(stream: IO[bytes], source: str) -> str:
    """Returns the text of a stream, and stops reading one that is past the limit."""
    return decode(stream.read(MAX_BYTES + 1), source)


def decode(data: bytes, source: str) -> str:
    """Returns `data` as text with Unix line ends and no byte order mark."""
    if len(data) > MAX_BYTES:
        raise FormatError(source, None, f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
    name = _encoding_of(data)
    try:
        return normalize(data.decode(name))
    except UnicodeDecodeError as error:
        # Legacy code pages cannot be told apart, and a wrong guess would change values silently.
        line = normalize(data[: error.start].decode(name)).count("\n") + 1
        problem = f"byte {data[error.start]:#04x} is not {name.upper()}; save the file as UTF-8"
        raise FormatError(source, line, problem) from None


def normalize(text: str) -> str:
    """Gives text Unix line ends, and drops the marks that editors put round it."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    # `cat a.yaml b.yaml` leaves the second file's mark at the start of a line.
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n")


def _encoding_of(data: bytes) -> str:
    marked = (name for mark, name in _MARKS if data.startswith(mark))
    guessed = (name for pattern, name in _ZEROS if re.match(pattern, data))
    return next(marked, None) or next(guessed, "utf-8")
