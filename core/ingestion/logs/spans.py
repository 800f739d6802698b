"""Dictionary encoding of byte ranges, so that only distinct values are decoded to strings."""

import numpy as np
from numpy.typing import NDArray

from coterie.core.ingestion.records.columns import EncodedColumn
from coterie.core.runtime.arrays import Indexes, Integers
from coterie.core.runtime.jit import jit_without_refcounts, kernel

type ByteArray = NDArray[np.uint8]

NEWLINE = ord("\n")


def extract_column(text: ByteArray, spans: Integers) -> EncodedColumn:
    """Encode `text[spans[i, 0] : spans[i, 1]]` as row `i`. No span may split a UTF-8 sequence."""
    values, codes = _encode_spans(text, spans)
    return EncodedColumn(values.tobytes().decode(errors="surrogatepass").split("\n")[:-1], codes)


@kernel
def _encode_spans(text: ByteArray, spans: Integers) -> tuple[ByteArray, Indexes]:
    """Return the distinct values, each terminated by a newline, and each row's code.

    A slot of the hash table contains the first row of a value. The load factor is at most 0.5.
    """
    slots = np.full(2 * len(spans) + 1, -1, np.int32)
    codes = np.empty(len(spans), np.int32)
    values = np.empty(len(text), np.uint8)
    count = length = 0
    for row in range(len(spans)):
        value = text[spans[row, 0] : spans[row, 1]]
        slot = _find_slot(value, slots, text, spans)
        if slots[slot] >= 0:
            codes[row] = codes[slots[slot]]
        else:
            slots[slot], codes[row] = row, count
            count += 1
            for byte in value:
                values[length] = byte
                length += 1
            values[length] = NEWLINE
            length += 1
    return values[:length], codes


@jit_without_refcounts
def _find_slot(value: ByteArray, slots: Indexes, text: ByteArray, spans: Integers) -> int:
    """Return the slot that contains `value`, or the empty slot for it, by linear probing."""
    slot = _hash_bytes(value) % len(slots)
    while slots[slot] >= 0:
        row = slots[slot]
        if _is_equal(value, text[spans[row, 0] : spans[row, 1]]):
            break
        slot = (slot + 1) % len(slots)
    return slot


@jit_without_refcounts
def _hash_bytes(value: ByteArray) -> int:
    """FNV-1a."""
    state = 0x4BF29CE484222325
    for index in range(len(value)):
        state = (state ^ value[index]) * 0x100000001B3
    return state & 0x7FFFFFFFFFFFFFFF


@jit_without_refcounts
def _is_equal(first: ByteArray, second: ByteArray) -> bool:
    if len(first) != len(second):
        return False
    differences = 0
    for index in range(len(first)):
        differences |= first[index] ^ second[index]
    return differences == 0
