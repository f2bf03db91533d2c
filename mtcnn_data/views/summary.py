"""A dataset's description as text, for `inspect` and the end of a build."""

from typing import Any

import msgspec

from mtcnn_data.core.console import columns, readable, short
from mtcnn_data.registry import kind_spec
from mtcnn_data.sources.photo import SPLITS
from mtcnn_data.store.dataset import Description


def count_rows(description: Description) -> list[list[str | int]]:
    """A table of the counts: a header, a row for each split and source, and the totals."""
    counts = {(count.split, count.source, count.kind): count.rows for count in description.counts}
    counted = sorted({count.kind for count in description.counts})
    planned = kind_spec(description.content).load_kind().groups
    groups = planned if set(counted) <= set(planned) else counted
    places = sorted({key[:2] for key in counts}, key=lambda place: (SPLITS.index(place[0]), place[1]))
    body = [[counts.get((*place, group), 0) for group in groups] for place in places]
    totals = [sum(column) for column in zip(*body, strict=True)]
    rows = zip([*places, ("all", "")], [*body, totals], strict=True)
    return [["split", "source", *groups, "total"], *([*place, *row, sum(row)] for place, row in rows)]


def as_text(manifest: str, description: Description) -> str:
    """The summary: size, counts, how each source was read, and what was left out."""
    is_built = bool(description.shards)
    extent = (
        f"in {len(description.shards):,} {'shard' if len(description.shards) == 1 else 'shards'}"
        if is_built
        else "at most"
    )
    pairs = f", {description.pairs:,} listed pairs" if description.pairs else ""
    records = f"{description.rows:,} {description.content} of {description.size} px"
    lines = [f"{short(manifest)}: {records} {extent}, {readable(description.bytes)}{pairs}"]
    lines.append(columns(count_rows(description)))
    if notes := [f"  {source['name']}: {note}" for source in description.sources for note in source.get("notes", ())]:
        lines += ["Labels:", *notes]
    if description.skipped:
        lines.append(f"Left out, as listed in {short(manifest)}.skipped.parquet:" if is_built else "Left out:")
        lines.append(columns([[count, reason] for reason, count in description.skipped.items()]))
    if description.shortfall:
        missed = ", ".join(f"{count:,} {group}" for group, count in description.shortfall.items())
        lines.append(f"No window was found for: {missed}.")
    return "\n".join(lines)


def in_full(manifest: str, description: Description) -> str:
    """The summary, and then the sources and the recipe."""
    sources = columns([[source["name"], source["role"], source["photos"], "photos"] for source in description.sources])
    recipe = columns([[key, str(value)] for key, value in description.recipe.items() if value is not None])
    return f"{as_text(manifest, description)}\nSources:\n{sources}\nRecipe:\n{recipe}"


def as_dict(manifest: str, description: Description) -> dict[str, Any]:
    """The description for `--json`, with the number of shards in place of their list."""
    return {"manifest": short(manifest)} | msgspec.to_builtins(description) | {"shards": len(description.shards)}
