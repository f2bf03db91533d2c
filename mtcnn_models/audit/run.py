"""`mtcnn-models audit`: embeds the datasets, and writes the findings and their page into a folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from xxhash import xxh3_64_hexdigest

from mtcnn_data import __version__
from mtcnn_data.core.console import short
from mtcnn_data.core.errors import UserError, log
from mtcnn_data.io import storage
from mtcnn_data.store.dataset import StoredDataset
from mtcnn_models.audit import page
from mtcnn_models.audit.faces import Faces, read_faces
from mtcnn_models.audit.findings import KINDS, NOBODY, find
from mtcnn_models.comparison.comparer import Comparer
from mtcnn_models.comparison.embeddings import write_embeddings

FINDINGS = "findings.parquet"
PAGE = "audit.html"
_MARKER = "mtcnn-models audit"  # in the page, so that a later run knows that it may replace it
_MARKED_BYTES = 100  # it lies this near to the start
_DIGEST_KEY = b"mtcnn_models.audit"  # the same for the table, which users edit: a digest of its rows
_SCHEMA = pa.schema(
    [("key", pa.string()), ("finding", pa.string()), ("other_key", pa.string()), ("score", pa.float32())]
)


class Summary(NamedTuple):
    """What an audit found, and where it wrote it.

    Attributes:
        faces: The dataset's rows.
        flagged: How many of them have a finding.
        counts: The rows of each kind of finding.
    """

    faces: int
    flagged: int
    counts: dict[str, int]
    findings: str
    page: str


def audit(
    manifest: storage.Location,
    out: storage.Location,
    against: storage.Location | None = None,
    weights: storage.Location | None = None,
    device: str | None = None,
) -> Summary:
    """Audits a face dataset, and changes nothing in it.

    Args:
        manifest: Of the dataset.
        out: A local folder. An earlier audit's results there are replaced, and its embeddings are reused.
        against: The manifest of a face dataset, such as a test set, whose photos and people must not be in this one.
        weights: As for `Comparer`.
        device: A torch device's name, or None for a GPU where there is one.
    """
    datasets = [StoredDataset.open(location, "faces") for location in (manifest, against) if location is not None]
    if len(datasets) > 1 and datasets[0].shards == datasets[1].shards:
        raise UserError(f"--against {against} is the audited dataset itself. Leave it out to compare the splits.")
    folder = _checked_folder(out, datasets)
    comparer = Comparer(weights, device=device)
    nets = [net.digest() for net in (comparer.embedder, *comparer.detector.stages.nets)]
    embedder = repr([__version__, nets, comparer.embedder.size, comparer.embedder.template])
    tables = []
    for dataset in datasets:
        table = folder / f"embeddings-{xxh3_64_hexdigest(embedder.encode() + dataset.description.encode())}.parquet"
        if table.exists():
            log.info("Reusing the embeddings of %s in %s.", dataset.paths.name, short(str(table)))
        else:
            write_embeddings([dataset.paths.manifest], table, weights, device=device)
        tables.append(str(table))
    return audit_embedded(datasets, tables, folder)


def audit_embedded(datasets: Sequence[StoredDataset], tables: Sequence[str], out: storage.Location) -> Summary:
    """The rest of `audit`, given the table that `embed` wrote for the audited dataset, and perhaps for the other."""
    faces = read_faces(datasets, tables)
    findings = find(faces)
    text = page.render(faces, findings, _MARKER)
    folder = _checked_folder(out, datasets)  # hours may have passed
    storage.write(str(folder / FINDINGS), _encoded(faces, findings))
    storage.write(str(folder / PAGE), text.encode())
    counts = {kind: int((findings["finding"] == kind).sum()) for kind in KINDS}
    flagged = findings["face"].nunique()
    return Summary(datasets[0].description.rows, flagged, counts, str(folder / FINDINGS), str(folder / PAGE))


def _encoded(faces: Faces, findings: pd.DataFrame) -> bytes:
    keys = pa.array(faces.rows["key"], pa.string())
    columns = {
        "key": keys.take(findings["face"].to_numpy()),
        "finding": findings["finding"].tolist(),
        "other_key": keys.take(pa.array(findings["other"], mask=findings["other"].to_numpy() == NOBODY)),
        "score": findings["score"].to_numpy(),
    }
    table = pa.table(columns, _SCHEMA)
    sink = pa.BufferOutputStream()
    pq.write_table(table.replace_schema_metadata({_DIGEST_KEY: _digest(table)}), sink)
    return sink.getvalue().to_pybytes()


def _digest(table: pa.Table) -> bytes:
    return xxh3_64_hexdigest(ascii(table.to_pydict()).encode()).encode()


def _checked_folder(out: storage.Location, datasets: Sequence[StoredDataset]) -> Path:
    """Refuses a folder in which the results would replace someone else's file, or become part of a dataset."""
    url = storage.normal(out)
    if storage.is_remote(url):
        raise UserError(f"{out} is not a local folder. Write the audit to a disk, and upload it afterwards.")
    folder = Path(url)
    if any(path.exists() and not path.is_dir() for path in (folder, *folder.parents)):
        raise UserError(f"{out} is a file, or lies under one. Give --out a folder.")
    for paths in (dataset.paths for dataset in datasets):
        if any(folder.resolve().is_relative_to(Path(paths.root, name).resolve()) for name in ("manifests", "shards")):
            raise UserError(f"{out} lies among the files of the dataset {paths.name}. Give --out another folder.")
    for path in (folder / FINDINGS, folder / PAGE):
        if path.exists() and not _is_ours(path):
            raise UserError(f"{path} is not as an audit wrote it. Move it away, or give --out another folder.")
    return folder


def _is_ours(path: Path) -> bool:
    try:
        if path.name == FINDINGS:
            with pq.ParquetFile(path) as stored:
                digest = (stored.schema_arrow.metadata or {}).get(_DIGEST_KEY)
                return digest is not None and digest == _digest(stored.read())
        with path.open("rb") as file:
            return f'<meta name="generator" content="{_MARKER}">'.encode() in file.read(_MARKED_BYTES)
    except (OSError, pa.ArrowException):
        return False
