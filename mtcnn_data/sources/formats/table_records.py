"""Tables that are stored as records: Parquet, JSON Lines and JSON. Nested records become a flat row for each box."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from mtcnn_data.images.formats import PHOTO_SUFFIXES
from mtcnn_data.io.text import decode
from mtcnn_data.sources.folder import File
from mtcnn_data.sources.json_file import JsonFile, head, malformed_as_error
from mtcnn_data.sources.labels import bounding_box
from mtcnn_data.sources.sheet import Sheet

Record = Mapping[str, Any]

SUFFIXES = (".parquet", ".jsonl", ".manifest", ".json")
VIA_COLUMN = "region_shape_attributes"
_OBJECT_KEYS = ("objects", "faces", "annotations")
_BOX_KEYS = ("bbox", "box")
_PARQUET_ROWS = 1024


def flat_rows(file: File, only_start: bool = False) -> Iterator[Record]:
    """A file's rows, or with `only_start`, enough of them to recognise it by."""
    with malformed_as_error(file, "a table that can be read"):
        for record in _records(file, only_start):
            yield from _flatten(record)


def _records(file: File, only_start: bool) -> Iterator[Record]:
    if file.suffix == ".parquet":
        import pyarrow.parquet as pq

        with file.open() as stream:
            parquet = pq.ParquetFile(stream)
            # Embedded pictures and pandas' index are no labels.
            names = [f.name for f in parquet.schema_arrow if "binary" not in str(f.type) and f.name[:2] != "__"]
            for batch in parquet.iter_batches(_PARQUET_ROWS, columns=names):
                yield from batch.to_pylist()
    elif file.suffix == ".json":
        yield from _json_records(file)
    else:
        text = decode(file.start() if only_start else file.read(), file.url)
        yield from (dict(json.loads(line[0])) for line in re.finditer(r"\S[^\r\n]*", text))


def _json_records(file: File) -> Iterator[Record]:
    start = head(file)
    if '"shape_attributes"' in start:
        document = JsonFile(file).document
        yield from _via_json_rows(document.get("_via_img_metadata", document).values())
    elif re.match(r"\[\s*\{", start) and any(f'{suffix}"' in start.lower() for suffix in PHOTO_SUFFIXES):
        is_label_studios = re.search('"(from_name|original_width|annotation_id)"', start)  # alike, but in percent
        yield from () if is_label_studios else (record for record in JsonFile(file).items() if isinstance(record, dict))


def _flatten(record: Record) -> Iterator[Record]:
    if "source-ref" in record:
        yield from _ground_truth_rows(record)
        return
    key = next((key for key in _OBJECT_KEYS if isinstance(record.get(key), list | dict)), None)
    if key is None:
        yield _with_box_unpacked(record)
        return
    objects = record[key]
    if isinstance(objects, dict):  # Hugging Face: a list for each field
        objects = [dict(zip(objects, values, strict=True)) for values in zip(*objects.values(), strict=True)]
    shared = {name: value for name, value in record.items() if name != key}
    for each in objects or [{}]:
        yield _with_box_unpacked(shared | (each if isinstance(each, dict) else {"bbox": each}))


def _with_box_unpacked(record: Record) -> Record:
    if isinstance(centre := record.get("coordinates"), dict):  # Create ML
        box = {"cx": centre["x"], "cy": centre["y"], "box_width": centre["width"], "box_height": centre["height"]}
        return {name: value for name, value in record.items() if name != "coordinates"} | box
    for key in _BOX_KEYS:
        if isinstance(record.get(key), dict):
            box = {f"box_{name}": value for name, value in record[key].items()}
            return {name: value for name, value in record.items() if name != key} | box
    return record


def _ground_truth_rows(record: Record) -> Iterator[Record]:
    """A line of a SageMaker Ground Truth manifest. One without a job's result has not been labelled."""
    job = next((key for key, value in record.items() if isinstance(value, dict) and "annotations" in value), None)
    if job is None:
        return
    classes = record.get(f"{job}-metadata", {}).get("class-map", {})
    (size,) = record[job].get("image_size") or [{}]
    photo = {"image": record["source-ref"], "image_width": size.get("width"), "image_height": size.get("height")}
    if not record[job]["annotations"]:
        yield photo
    for box in record[job]["annotations"]:
        label = classes.get(str(box["class_id"]), box["class_id"])
        yield photo | {"class": label} | {side: box[side] for side in ("left", "top", "width", "height")}


def via_csv_rows(file: File, sheet: Sheet) -> Iterator[Record]:
    """The rows of the VGG Image Annotator's CSV, whose cells hold JSON."""
    (line, names), *_ = (row for row in sheet.head() if VIA_COLUMN in row[1])
    with malformed_as_error(file, "the VGG Image Annotator's CSV"):
        for _, cells in sheet.body(line):
            row = dict(zip(names, cells, strict=True))
            yield from _via_row(cells[0], json.loads(row[VIA_COLUMN]), json.loads(row["region_attributes"]))


def _via_json_rows(photos: Iterable[Record]) -> Iterator[Record]:
    for photo in photos:
        regions = photo["regions"]
        for region in regions.values() if isinstance(regions, dict) else regions:  # version 1 numbers them
            yield from _via_row(photo["filename"], region["shape_attributes"], region.get("region_attributes", {}))


def _via_row(image: str, shape: Record, attributes: Record) -> Iterator[Record]:
    """VIA lists photos that nobody has looked at like those without a face, so neither gives a row. Nor do points."""
    if shape.get("name") == "rect":
        corners = shape["x"], shape["y"], shape["x"] + shape["width"], shape["y"] + shape["height"]
    elif "all_points_x" in shape:
        corners = bounding_box(zip(shape["all_points_x"], shape["all_points_y"], strict=True))
    elif shape.get("name") in ("circle", "ellipse"):
        across, down = (shape.get(key, shape.get("r")) for key in ("rx", "ry"))
        corners = shape["cx"] - across, shape["cy"] - down, shape["cx"] + across, shape["cy"] + down
    else:
        return
    yield {**attributes, "image": image} | dict(zip(("x1", "y1", "x2", "y2"), corners, strict=True))
