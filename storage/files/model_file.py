"""A model as one file of JSON and plain arrays, which web workers map into shared memory.

The container is the same in every format version: `MAGIC`, the header's length in 8 bytes, the
JSON header, the arrays, each on a 64-byte boundary, and a CRC-32 of all that. The header has:

- `format_version`;
- `signals` and `columns`, the names of the ranker's pair signals and of its weights' columns;
- `arrays`, the dtype, shape and offset of each array, by dotted field name;
- `values`, every other field, by dotted field name.

After changing a field, increment `FORMAT_VERSION` and add a step to `model_migrations.py`.
"""

import errno
import math
import mmap
import os
import zlib
from collections.abc import Iterator
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any, BinaryIO, get_args, get_origin, get_type_hints

import numpy as np
import orjson

from coterie.core.model.schema import Model
from coterie.core.model.validation import validate_model
from coterie.core.ranking.signals.registry import COLUMN_NAMES, PAIR_SIGNAL_NAMES, align_ranker
from coterie.storage.errors import StorageError
from coterie.storage.files import model_migrations
from coterie.storage.system.disk import write_with_fsync

FORMAT_VERSION = 3
MAGIC = b"\x89Coterie"
_HEADER_OFFSET = len(MAGIC) + 8
_ALIGNMENT = 64
_CHECKSUM_BYTES = 4
_CHUNK_BYTES = 1 << 20
_RESOURCE_ERRORS = (errno.ENOMEM, errno.EMFILE, errno.ENFILE)


class DamagedModelError(StorageError):
    """The file is missing or corrupt. Reading it again will fail again."""

    def __init__(self, path: Path, reason: str) -> None:
        advice = "Build again, or activate another model."
        super().__init__(f"The model file {path.name} {reason}. {advice}")


class NewerModelError(StorageError):
    """The file is intact, and must be kept for the newer release that wrote it."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(
            f"The model file {path.name} was written by a newer Coterie: {reason}. "
            "Upgrade Coterie, or activate a model that this release built."
        )


def write_model(path: Path, model: Model) -> None:
    header: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "signals": PAIR_SIGNAL_NAMES,
        "columns": COLUMN_NAMES,
        "arrays": {},
        "values": {},
    }
    buffers, offset = [], 0
    for name, value in _flatten_record(model):
        if isinstance(value, np.ndarray):
            entry = {"dtype": value.dtype.str, "shape": value.shape, "offset": offset}
            header["arrays"][name] = entry
            buffers.append(np.ascontiguousarray(value).ravel().view(np.uint8).data)
            offset += _align_size(value.nbytes)
        else:
            header["values"][name] = value
    encoded = orjson.dumps(header, option=orjson.OPT_SERIALIZE_NUMPY)
    with path.open("wb") as file:
        checksum = 0
        for buffer in memoryview(MAGIC + len(encoded).to_bytes(8, "little") + encoded), *buffers:
            for chunk in buffer, bytes(_align_size(buffer.nbytes) - buffer.nbytes):
                write_with_fsync(file, chunk)
                checksum = zlib.crc32(chunk, checksum)
        file.write(checksum.to_bytes(_CHECKSUM_BYTES, "little"))
        file.flush()
        os.fsync(file.fileno())


def read_model(path: Path) -> Model:
    """Verify, map and validate a model file of this format version or an earlier one."""
    try:
        with path.open("rb") as file:
            magic = file.read(len(MAGIC))
            if model_migrations.has_checksum(magic):
                _verify_checksum(file, magic)
            # Copy-on-write: pages are shared, and kernels see the same array type as in a build.
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY, trackfd=False)
        header_end = _HEADER_OFFSET + int.from_bytes(content[len(MAGIC) : _HEADER_OFFSET], "little")
        header = orjson.loads(content[_HEADER_OFFSET:header_end])
        header = model_migrations.migrate_header(magic, header)
        return _decode_model(path, header, memoryview(content)[_align_size(header_end) :])
    except OSError as error:
        if error.errno in _RESOURCE_ERRORS:
            raise StorageError(f"A model cannot be opened now: {error.strerror}.") from error
        raise DamagedModelError(path, f"cannot be read ({error.strerror})") from error
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise DamagedModelError(path, f"is damaged ({error})") from error


def _verify_checksum(file: BinaryIO, magic: bytes) -> None:
    """Use plain reads: through the memory map, a bad sector would kill the process."""
    checksum = zlib.crc32(magic)
    size = os.fstat(file.fileno()).st_size - _CHECKSUM_BYTES
    for start in range(len(magic), size, _CHUNK_BYTES):
        checksum = zlib.crc32(file.read(min(_CHUNK_BYTES, size - start)), checksum)
    if file.read() != checksum.to_bytes(_CHECKSUM_BYTES, "little"):
        raise ValueError("checksum mismatch")


def _decode_model(path: Path, header: dict[str, Any], data: memoryview) -> Model:
    if (version := header["format_version"]) > FORMAT_VERSION:
        reason = f"its format version is {version}, and this release reads up to {FORMAT_VERSION}"
        raise NewerModelError(path, reason)
    if unknown := {*header["signals"], *header["columns"]} - {*PAIR_SIGNAL_NAMES, *COLUMN_NAMES}:
        raise NewerModelError(path, f"its ranker has the unknown signal {min(unknown)!r}")
    fields = header["values"]
    for name, entry in header["arrays"].items():
        flat = np.frombuffer(data, entry["dtype"], math.prod(entry["shape"]), entry["offset"])
        fields[name] = flat.reshape(entry["shape"])
    model: Model = _pop_record(fields, Model)
    if fields:
        raise NewerModelError(path, f"it has the unknown field {min(fields)!r}")
    model = model._replace(ranker=align_ranker(model.ranker, header["signals"], header["columns"]))
    validate_model(model)
    return model


def _flatten_record(record: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the leaves of nested records. A plain tuple of records also yields its length."""
    for field, value in (vars(record) if is_dataclass(record) else record._asdict()).items():
        if hasattr(value, "_fields") or is_dataclass(value):
            yield from _flatten_record(value, f"{prefix}{field}.")
        elif isinstance(value, tuple):
            yield prefix + field, len(value)
            for index, element in enumerate(value):
                yield from _flatten_record(element, f"{prefix}{field}.{index}.")
        else:
            yield prefix + field, value


def _pop_record(fields: dict[str, Any], record_type: type, prefix: str = "") -> Any:
    """The inverse of `_flatten_record`. Annotations supply only the classes of nested records."""
    values = {}
    for field, annotation in get_type_hints(record_type).items():
        name = prefix + field
        if hasattr(annotation, "_fields"):
            values[field] = _pop_record(fields, annotation, f"{name}.")
        elif isinstance(annotation, type) and is_dataclass(annotation):
            # A configuration parameter that the file lacks takes its default.
            keys = [key for key in get_type_hints(annotation) if f"{name}.{key}" in fields]
            values[field] = annotation(**{key: fields.pop(f"{name}.{key}") for key in keys})
        elif get_origin(annotation) is tuple:
            values[field] = tuple(
                _pop_record(fields, get_args(annotation)[0], f"{name}.{index}.")
                for index in range(fields.pop(name))
            )
        else:
            values[field] = fields.pop(name)
    return record_type(**values)


def _align_size(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT
