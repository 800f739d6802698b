"""Splitting records into batches whose requests are idempotent."""

import hashlib
import json
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from coterie_client.encoding import encode_json, is_missing_id
from coterie_client.shapes import Event

MAX_ENTRIES = 10_000
# Far below the service's limit, so that a request passes nginx's default client_max_body_size.
MAX_BYTES = 1_000_000


def split_batches(entries: Iterable[bytes]) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    byte_count = 0
    for entry in entries:
        if batch and (len(batch) == MAX_ENTRIES or byte_count + len(entry) >= MAX_BYTES):
            yield batch
            batch, byte_count = [], 0
        batch.append(entry)
        byte_count += len(entry) + 1
    if batch:
        yield batch


def encode_array(batch: Iterable[bytes]) -> bytes:
    return b"[" + b",".join(batch) + b"]"


def ensure_event_id(event: Event) -> Event:
    return {**event, "id": uuid.uuid4().hex} if is_missing_id(event.get("id")) else event


def split_event_batches(events: Iterable[Event]) -> Iterator[list[bytes]]:
    """Yield batches in which the service deduplicates retried events but not distinct ones.

    An event without an id is identified by its content and time, so an identical event in a later
    batch would be dropped. It gets a deterministic id: its fingerprint and occurrence number.
    """
    previous_counts: Counter[bytes] = Counter()
    keyed_events = (
        event if event.get("time") is not None else ensure_event_id(event) for event in events
    )
    for batch in split_batches(map(encode_json, keyed_events)):
        batch_counts: Counter[bytes] = Counter()
        for index, event in enumerate(json.loads(encode_array(batch))):
            if is_missing_id(event.get("id")):
                digest = _compute_fingerprint(event)
                batch_counts[digest] += 1
                if digest in previous_counts:
                    ordinal = previous_counts[digest] + batch_counts[digest]
                    batch[index] = encode_json(event | {"id": f"{digest.hex()}-{ordinal}"})
        previous_counts.update(batch_counts)
        yield batch


def _compute_fingerprint(event: Mapping[str, object]) -> bytes:
    values = [None if is_missing_id(event.get(n)) else str(event[n]) for n in ("user", "session")]
    values += [None if event.get(n) is None else str(event[n]) for n in ("item", "query", "time")]
    event_type = str(event.get("type") or "view").strip().lower()
    return hashlib.blake2b(encode_json([*values, event_type]), digest_size=16).digest()
