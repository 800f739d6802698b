"""Conversion of the headers of earlier model file formats. No other module knows those formats.

Files are converted in memory as they are read, and are not rewritten.
"""

from typing import Any

type Header = dict[str, Any]

# Versions 1 and 2 have a magic number each, and no version in the header. Version 1 has no
# checksum. Its magic number differs from the others in every byte, so damage cannot produce it.
_VERSION_1_MAGIC, _VERSION_2_MAGIC = b"COTERIE1", b"coterie2"
# Versions 1 and 2 store no names: these are the version 3 names of their signals.
_VERSION_2_SIGNALS = "cooccurrence session_ease visitor_ease rp3beta forward backward text".split()  # noqa: SIM905
_VERSION_2_COLUMNS = [
    *(
        f"{signal}.{aggregation}"
        for aggregation in ("mean", "max", "decayed", "last")
        for signal in _VERSION_2_SIGNALS
    ),
    *("community", "topic", "popularity.all", "popularity.recent", "popularity.latest"),
]
_VERSION_2_MINING_FIELDS = (
    *("method", "based_on", "unit", "threshold", "min_support"),
    *("rollup", "min_frequency", "topic_level", "level", "alpha"),
)
_VERSION_2_JSON_OBJECTS = "report", "filer.folders"
# Fields that version 3 renamed, by the version 2 name of the record that holds them.
_VERSION_3_FIELD_NAMES = {
    "": {
        "popular": "popular_items",
        "trend": "trend_scores",
        "similar": "text_neighbours",
        "recency": "recency_exponent",
        "popular_below": "topic_items",
        "findings": "mining_results",
        "filer": "classifier",
    },
    "ranker": {
        "table": "neighbours",
        "values": "signal_values",
        "popularity": "item_signal_values",
    },
    "topics": {
        "lineage": "ancestors",
        "filed": "item_topics",
        "above": "item_ancestors",
        "bare": "initially_empty",
    },
    "vocabulary": {
        "numbering": "layout",
        "interest_users": "interest_user_counts",
        "stands_for": "components",
        "above": "feature_topics",
        "leads": "linked_items",
    },
    "communities": {
        "mining": "mining_index",
        "place": "local_index",
        "likeness": "counterpart_jaccard",
        "evidence": "feature_expansion",
        "emphasis": "feature_weights",
        "by_feature": "inverted_index",
        "voice": "redundancy_weights",
    },
    "findings": {
        "ends": "edges",
        "weights": "edge_weights",
        "marks": "membership_terms",
        "least": "min_matches",
        "holder_starts": "posting_starts",
        "holders": "posting_units",
        "visitors": "visitor_keys",
        "descent": "hierarchy",
    },
    "descent": {"squares": "square_sums", "counts": "feature_counts"},
    "paths": {"parts": "subpaths", "visitors": "visitor_counts"},
    "filer": {
        "folders": "url_prefixes",
        "weights": "term_weights",
        "profiles": "centroids",
        "demands": "min_coverage",
    },
}


def has_checksum(magic: bytes) -> bool:
    return magic != _VERSION_1_MAGIC


def migrate_header(magic: bytes, header: Header) -> Header:
    """Return an earlier format's header in the current format, and any other header unchanged."""
    if magic in (_VERSION_1_MAGIC, _VERSION_2_MAGIC):
        header = _migrate_to_version_3(header)
    return header


def _migrate_to_version_3(tree: Header) -> Header:
    """The earlier header is a tree of records, whose array leaves have a `dtype`."""
    arrays, values, nodes = {}, {}, list(tree.items())
    while nodes:
        name, node = nodes.pop()
        if name == "findings":
            values[name] = len(node)
            nodes += ((f"{name}.{index}", child) for index, child in enumerate(node))
        elif not isinstance(node, dict) or name in _VERSION_2_JSON_OBJECTS:
            values[name] = node
        elif "dtype" in node:
            arrays[name] = node
        else:
            nodes += ((f"{name}.{field}", child) for field, child in node.items())
    values = {_rename_for_version_3(name): value for name, value in values.items()}
    _copy_metadata_from_report(values)
    return {
        "format_version": 3,
        "signals": _VERSION_2_SIGNALS,
        "columns": _VERSION_2_COLUMNS,
        "arrays": {_rename_for_version_3(name): entry for name, entry in arrays.items()},
        "values": values,
    }


def _copy_metadata_from_report(values: Header) -> None:
    report = values["report"]
    values["metadata.topic_source"] = report["topics"]["source"]
    for field, key in ("visitor", "visitors"), ("profile", "profiles"), ("query", "queries"):
        values[f"metadata.{field}_count"] = report["counted"].get(key, 0)
    for index, mining in enumerate(report["communities"]):
        prefix = f"mining_results.{index}"
        del values[f"{prefix}.kind"]
        values[f"{prefix}.unit_count"] = mining["units"]
        values |= {f"{prefix}.config.{field}": mining[field] for field in _VERSION_2_MINING_FIELDS}


def _rename_for_version_3(dotted_name: str) -> str:
    record, renamed = "", []
    for field in dotted_name.split("."):
        renamed.append(_VERSION_3_FIELD_NAMES.get(record, {}).get(field, field))
        record = record if field.isdecimal() else field
    return ".".join(renamed)
