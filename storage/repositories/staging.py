"""An import's events on disk, between reading the file and storing them.

Nothing is stored until the whole file has been read, and the rows then go in sorted by visitor.
Memory holds one batch at a time, whatever the size of the file.
"""

import io
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import orjson

from coterie.core.ingestion.records.columns import EncodedColumn
from coterie.core.ingestion.records.events import EventBatch
from coterie.core.runtime.arrays import Integers
from coterie.storage.repositories.event_rows import ID, VISITOR, number_repeats
from coterie.storage.system.disk import write_with_fsync

MAX_ROWS_IN_MEMORY = 500_000
_SAMPLE_STEP = 100


class EventStaging:
    """An external sort. Its files are unlinked, so they are freed however the process exits."""

    def __init__(self, directory: Path) -> None:
        self.row_count = 0
        self._directory = directory
        self._batch_count = 0
        self._file = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115

    def close(self) -> None:
        self._file.close()

    def add_batch(self, batch: EventBatch) -> None:
        if not len(batch.positions):
            return
        values = orjson.dumps({field: column.values for field, column in batch.columns.items()})
        # numpy's own writes to a file do not report a full disk as such.
        buffer = io.BytesIO()
        np.save(buffer, np.frombuffer(values, np.uint8))
        np.save(buffer, batch.positions)
        np.save(buffer, batch.times)
        for column in batch.columns.values():
            np.save(buffer, column.codes)
        write_with_fsync(self._file, buffer.getvalue())
        self._batch_count += 1
        self.row_count += len(batch.positions)

    def iterate_sorted_rows(
        self, encode_rows: Callable[[EventBatch], Integers], check_cancelled: Callable[[], None]
    ) -> Iterator[Integers]:
        """Yield all rows, numbered, by ranges of visitors. `encode_rows` must sort by visitor."""
        with tempfile.TemporaryFile(dir=self._directory) as file:
            runs, samples = [], [np.zeros(0, np.int64)]
            for rows in map(encode_rows, self.read_batches()):
                check_cancelled()
                runs.append((file.tell(), rows[::_SAMPLE_STEP, VISITOR].copy(), len(rows)))
                samples.append(runs[-1][1])
                write_with_fsync(file, rows.tobytes())
            step = MAX_ROWS_IN_MEMORY // _SAMPLE_STEP
            bounds = np.unique(np.sort(np.concatenate(samples))[step::step]).tolist()
            for low, high in zip([0, *bounds], [*bounds, 2**62], strict=True):
                parts = [np.zeros((0, ID + 1), np.int64)]
                for offset, sample, length in runs:
                    low_index, high_index = np.searchsorted(sample, [low, high]) * _SAMPLE_STEP
                    start, end = max(0, low_index - _SAMPLE_STEP), min(high_index, length)
                    file.seek(offset + start * 8 * (ID + 1))
                    rows = np.fromfile(file, np.int64, (end - start) * (ID + 1)).reshape(-1, ID + 1)
                    first, last = np.searchsorted(rows[:, VISITOR], [low, high])
                    parts.append(rows[first:last])
                yield number_repeats(np.concatenate(parts))

    def read_batches(self) -> Iterator[EventBatch]:
        self._file.seek(0)
        for _ in range(self._batch_count):
            values = orjson.loads(np.load(self._file).tobytes())
            positions, times = np.load(self._file), np.load(self._file)
            columns = {field: EncodedColumn(values[field], np.load(self._file)) for field in values}
            yield EventBatch(positions, times, columns)
