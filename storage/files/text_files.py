"""Streaming an uploaded file, compressed or not, as text."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import chardet
from xopen import xopen

from coterie.core.ingestion.records.diagnostics import UnreadableFileError

CHUNK_CHARACTERS = 1 << 21
WINDOWS_1252 = "Windows-1252"
# With more candidates, chardet misidentifies Western text that has few non-ASCII letters.
_CANDIDATE_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", WINDOWS_1252)
_SAMPLE_BYTES = 1 << 22

# Typical logs have compression ratios of 10 to 100.
MAX_COMPRESSION_RATIO = 200
BASE_SIZE_LIMIT_BYTES = 512 << 20
_PROBE_BYTES = 32 << 20


class TextFile:
    """A text file. `iterate_chunks` updates `fraction_read`, `length` and `digest`.

    For each of `prefix_lengths` at which a line ends, it adds the digest to `prefix_digests`.
    """

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path = path
        self.fraction_read = 0.0
        self.digest = hashlib.sha256()
        self.length = 0
        self.prefix_lengths: set[int] = set()
        self.prefix_digests: set[str] = set()
        sample = self._read_sample()
        self.encoding = encoding or _detect_encoding(sample)

    def iterate_chunks(self) -> Iterator[str]:
        size = self.path.stat().st_size
        self.digest, self.length = hashlib.sha256(), 0
        with self._open_streams() as (file, content):
            text = io.TextIOWrapper(content, self.encoding, errors="surrogateescape")
            while chunk := text.read(CHUNK_CHARACTERS):
                if not self.length:
                    chunk = chunk.removeprefix("\ufeff")
                self._update_digest(chunk)
                _check_decompressed_size(self.length, file.tell())
                self.fraction_read = file.tell() / size
                yield chunk

    def _update_digest(self, chunk: str) -> None:
        start = 0
        offsets = (length - self.length for length in self.prefix_lengths)
        for end in sorted(offset for offset in offsets if 0 <= offset <= len(chunk)):
            self.digest.update(chunk[start:end].encode(errors="surrogateescape"))
            start = end
            if "\n" in chunk[max(end - 1, 0) : end + 1]:
                self.prefix_digests.add(self.digest.hexdigest())
        self.digest.update(chunk[start:].encode(errors="surrogateescape"))
        self.length += len(chunk)

    def _read_sample(self) -> bytes:
        """Return the first bytes, and reject a decompression bomb without the cost of parsing."""
        with self._open_streams() as (file, content):
            sample = content.read(_SAMPLE_BYTES)
            size = len(sample)
            while size < _PROBE_BYTES or size > file.tell() * MAX_COMPRESSION_RATIO / 4:
                if not (chunk := content.read(_SAMPLE_BYTES)):
                    break
                size += len(chunk)
                _check_decompressed_size(size, file.tell())
            return sample

    @contextmanager
    def _open_streams(self) -> Iterator[tuple[BinaryIO, BinaryIO]]:
        with self.path.open("rb") as file:
            try:
                with xopen(file, "rb", threads=0) as content:
                    yield file, content
            except Exception as error:  # Each compression library has its own exception type.
                message = f"The file cannot be read to its end, so nothing was stored: {error}."
                raise UnreadableFileError(message) from error


def _detect_encoding(sample: bytes) -> str:
    result = chardet.detect(sample, max_bytes=_SAMPLE_BYTES, include_encodings=_CANDIDATE_ENCODINGS)
    encoding = result["encoding"]
    # chardet excludes UTF-8 after one invalid byte, which would corrupt every valid non-ASCII
    # character. ASCII becomes UTF-8 because the rest of the file may differ from `sample`.
    has_utf_8 = encoding == WINDOWS_1252 and not sample.decode(errors="ignore").isascii()
    return "utf-8" if has_utf_8 or encoding is None or encoding == "ascii" else encoding


def _check_decompressed_size(decompressed_size: int, compressed_size: int) -> None:
    if decompressed_size > BASE_SIZE_LIMIT_BYTES + MAX_COMPRESSION_RATIO * compressed_size:
        raise OverflowError(
            f"it unpacks past the limit of {BASE_SIZE_LIMIT_BYTES >> 20} MB plus "
            f"{MAX_COMPRESSION_RATIO} times its size. Send it in parts, or uncompressed"
        )
