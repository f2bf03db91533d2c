"""The command that audits a face dataset."""

from typing import Any

import click

from mtcnn_data.cli.options import json_option
from mtcnn_data.cli.program import emit
from mtcnn_data.core.console import columns, short
from mtcnn_models.cli.comparison import embedder_options


@click.command()
@click.argument("manifest")
@click.option("--against", metavar="MANIFEST", help="A face dataset, such as a test set, that must not leak into it.")
@click.option("--out", required=True, metavar="DIR", help="The folder for findings.parquet and audit.html.")
@embedder_options
@json_option
def audit(as_json: bool, **flags: Any) -> None:
    """Find copies, wrong names, leaks and poor faces in a face dataset. It changes nothing."""
    from mtcnn_models.audit import run

    found = run.audit(**flags)
    lines = [
        f"{found.flagged:,} of {found.faces:,} faces are flagged.",
        columns(list(found.counts.items())),
        f"Look at {short(found.page)}. The rows are in {short(found.findings)}.",
    ]
    emit(as_json, found._asdict(), "\n".join(lines))
