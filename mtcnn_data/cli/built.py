"""What a build command prints when it ends."""

import shlex
from collections.abc import Sequence

from mtcnn_data.building.options import Built
from mtcnn_data.cli.program import emit
from mtcnn_data.core.console import readable, short
from mtcnn_data.io import storage
from mtcnn_data.registry import kind_spec
from mtcnn_data.views.summary import as_dict, as_text

_STATUS = {"built": "Built", "unchanged": "Already built:", "mended": "Mended", "planned": "Would build"}


def emit_built(results: Sequence[Built], as_json: bool) -> None:
    """Prints each size's summary, and then the space that a dry run needs or the next commands."""
    texts = [f"{_STATUS[built.status]} {as_text(built.manifest, built.description)}" for built in results]
    manifest, status, description = results[0]
    if status == "planned" and (free := storage.free_bytes(manifest)) is not None:
        needed = sum(built.description.bytes for built in results)
        only = "only " if needed > free else ""
        texts.append(f"It needs {readable(needed)}, and {only}{readable(free)} are free.")
        texts.append(
            "No photo was opened, so the splits are estimates, as are counts that depend on the photos' sizes."
        )
    elif status != "planned":
        steps = ["mtcnn-data preview"]
        if kind_spec(description.content).has_model:
            steps.append("mtcnn-models train MODEL")
        texts.append("Next:\n" + "\n".join(f"  {step} {shlex.quote(short(manifest))}" for step in steps))
    listed = [as_dict(built.manifest, built.description) | {"status": built.status} for built in results]
    emit(as_json, listed, "\n\n".join(texts))
