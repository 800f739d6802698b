"""A value that is spilled to disk between the steps of a build."""

import pickle
import threading
import weakref
from tempfile import TemporaryFile
from typing import Any


class SpilledValue:
    """The file is anonymous, so it is freed with this object, or when the process is killed."""

    def __init__(self, pickled: bytes = b"") -> None:
        self._file, self._read_lock = TemporaryFile(), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._size = self._file.write(pickled)

    @classmethod
    def from_value(cls, value: object) -> SpilledValue:
        spilled = cls()
        pickle.dump(value, spilled._file, pickle.HIGHEST_PROTOCOL)
        spilled._size = spilled._file.tell()
        return spilled

    def load_value(self) -> Any:
        with self._read_lock:
            self._file.seek(0)
            return pickle.load(self._file)

    def __reduce__(self) -> tuple[type[SpilledValue], tuple[bytes]]:
        with self._read_lock:
            self._file.seek(0)
            return type(self), (self._file.read(),)

    def __sizeof__(self) -> int:
        """The transfer size, so that the Dask scheduler runs tasks where the value is."""
        return self._size
