"""Results as lines of text for a terminal."""

from collections.abc import Iterator, Mapping

from coterie.service.fields import Json


def format_import_result(name: str, result: Json) -> Iterator[str]:
    counts = {key: result[key] for key in ("accepted", "duplicates", "rejected")}
    counts["ignored"] = sum(result["ignored"].values())
    dry_run_note = " (a dry run: nothing was stored)" if result["dry_run"] else ""
    yield f"{name}: {result['rows']:,} rows: {_format_counts(counts)}{dry_run_note}"
    if result["dry_run"]:
        yield f"  read as {result['format']}, in {result['encoding']}"
        for field, column in result.get("columns", {}).items():
            yield f"  {field} from the column {column!r}"
        if result.get("first_time"):
            yield f"  from {result['first_time']} to {result['last_time']}"
    if result.get("catalogue_share"):
        yield f"  the catalogue knows {result['catalogue_share']:.0%} of its items"
    if "topics" in result:
        yield f"  {result['topics']:,} topics, on {result['depth']} levels"
    if "hidden" in result:
        yield f"  hidden, as no longer listed: {result['hidden']:,}"
    if result["ignored"]:
        yield f"  ignored: {_format_counts(result['ignored'])}"
    for error in result["errors"]:
        yield f"  line {error['line']}: {error['reason']}"
    for warning in result["warnings"]:
        yield f"  {warning}"
    for page in result.get("most_viewed", []):
        yield f"  {page['views']:>9,}  {page['item']!r}"


def format_model_report(model: Json) -> Iterator[str]:
    from coterie.service.models.recipes import get_sweep_parameter  # Slow: it imports numba.

    state = "active" if model["active"] else "not active"
    yield f"Model {model['number']} ({state}), from {_format_counts(model['counted'])}"
    if model["topics"]["source"]:
        yield f"  topics from the site's {model['topics']['source']}"
    for mining in model["communities"]:
        line = f"  {mining['count']:,} communities of {mining['based_on']} by {mining['unit']}"
        if mining["count"]:
            parameter = get_sweep_parameter(mining)
            line += (
                f" at {parameter} {mining[parameter]:.3g}: coverage {mining['coverage']:.2f}, "
                f"distinctiveness {mining['distinctiveness']:.2f}"
            )
        yield line
    if model["ignored"]:
        yield f"  left out: {_format_counts(model['ignored'])}"
    for warning in model["warnings"]:
        yield f"  {warning}"


def _format_counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items())
