"""A dataset's description as text, for `inspect` and the end of a build."""

from typing import Any

import msgspec

from mtcnn_data.core.console import columns, readable, short
from mtcnn_data.core.geometry import KINDS
from mtcnn_data.sources.photo import SPLITS
from mtcnn_data.store.dataset import Description


def count_rows(description: Description) -> list[list[Any]]:
    """A header, a row for each split and source, and the totals."""
    rows = {(count.split, count.source, count.kind): count.rows for count in description.counts}
    kinds = KINDS if description.content == "crops" else sorted({kind for _, _, kind in rows})
    groups = sorted({key[:2] for key in rows}, key=lambda key: (SPLITS.index(key[0]), key[1]))
    body = [[rows.get((*group, kind), 0) for kind in kinds] for group in groups]
    body.append([sum(column) for column in zip(*body, strict=True)])
    named = zip([*groups, ("all", "")], body, strict=True)
    return [["split", "source", *kinds, "total"], *([*group, *counts, sum(counts)] for group, counts in named)]


def as_text(manifest: str, description: Description) -> str:
    d = description
    shards = f" in {len(d.shards):,} shards" if d.shards else " at most"
    pairs = f", {d.pairs:,} listed pairs" if d.pairs else ""
    lines = [f"{short(manifest)}: {d.rows:,} {d.content} of {d.size} px{shards}, {readable(d.bytes)}{pairs}"]
    lines.append(columns(count_rows(d)))
    if d.skipped:
        listed = f", as listed in {short(manifest)}.skipped.parquet" if d.shards else ""
        lines += [f"Left out{listed}:", columns([[count, reason] for reason, count in d.skipped.items()])]
    if d.shortfall:
        missed = ", ".join(f"{count:,} {kind}" for kind, count in d.shortfall.items())
        lines.append(f"No window was found for: {missed}.")
    return "\n".join(lines)


def as_dict(manifest: str, description: Description) -> dict[str, Any]:
    return {"manifest": short(manifest)} | msgspec.to_builtins(description) | {"shards": len(description.shards)}
