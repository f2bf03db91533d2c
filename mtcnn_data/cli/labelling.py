"""The commands that show labels, and hand them to other tools."""

import re
import shlex
from collections.abc import Mapping
from typing import Any

import click

from mtcnn_data.cli.options import label_options
from mtcnn_data.core.console import short
from mtcnn_data.core.errors import UserError, log
from mtcnn_data.io import storage
from mtcnn_data.settings import LabelSettings


def _means_manifest(location: str) -> bool:
    """Whether this is a stored dataset, or a slip for one, which `StoredDataset.open` explains best."""
    url = storage.normal(location)
    if re.search(r"/manifests(/[\w-]+(\.json|[./][\w-]+\.parquet)?)?$", url):
        return True
    size = storage.size(url)
    if size is None:
        return "/manifests/" in url or re.search(r"-\d+(\.json)?$", url) is not None
    if size != storage.FOLDER or storage.size(f"{url}/manifests") is None:
        return False
    from mtcnn_data.sources.discover import Search

    try:  # a folder that builds write into may hold labels too
        return not Search().datasets(url, "boxes")
    except UserError:
        return True


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


@click.command()
@click.argument("locations", nargs=-1, required=True, metavar="MANIFEST | SOURCE...")
@click.option("--out", metavar="FILE", help="The PNG to write.  [default: NAME.preview.png]")
@click.option("--count", type=click.IntRange(1, 2000), help="How many pictures.  [default: 96 crops, or 24 photos]")
@click.option("--seed", default=0, type=click.IntRange(0), show_default=True, help="Which pictures.")
@click.option(
    "--where",
    multiple=True,
    metavar="FILTER",
    help="For a MANIFEST, such as kind=positive or 'iou>0.7'; repeat it for several.",
)
@label_options
def preview(
    locations: tuple[str, ...], out: str | None, count: int | None, seed: int, where: tuple[str, ...], **flags: Any
) -> None:
    """Draw labels on their photos, or a built dataset's crops.

    For a SOURCE, as a build takes it, the boxes that a build would use are green. The others say why it would not.
    """
    settings = LabelSettings(**flags)
    if any(map(_means_manifest, locations)):
        from mtcnn_data.views.preview import preview

        if len(locations) > 1 or settings != LabelSettings():
            raise UserError("A MANIFEST is drawn alone, and without the flags for labels. Leave out the rest.")
        click.echo(short(preview(locations[0], out, count or 96, seed, where)))
        return
    if where:
        raise UserError(f"--where selects rows of a MANIFEST, and {locations[0]} is none. Leave it out.")
    from mtcnn_data.labelling.preview import preview_labels

    drawn = preview_labels(locations, out, count or 24, seed, settings)
    for source in drawn.sources:
        log.info("%s", "\n  ".join([str(source), *source.notes]))
    left_out = f" Left out: {_counts(drawn.left_out)}." if drawn.left_out else ""
    for line in (*drawn.notes, f"Photos drawn: {drawn.photos:,}. Their faces used: {drawn.used:,}.{left_out}"):
        log.info("%s", line)
    for refusal in (refusal for source in drawn.sources for refusal in source.refusals):
        log.warning("A build would refuse this. %s", refusal)
    click.echo(short(drawn.file))


@click.command()
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.option("--format", required=True, type=click.Choice(["coco", "yolo", "voc", "csv"], case_sensitive=False))
@click.option("--out", required=True, metavar="DIR", help="A new or empty folder.")
@click.option(
    "--photos",
    multiple=True,
    metavar="DIR",
    help="Add this folder's other photos, unlabelled.  [default for a table from `detect`: its photos' folder]",
)
@click.option("--no-landmarks", is_flag=True, help="Write boxes alone, for a tool that takes no keypoints.")
@label_options
def labels(
    sources: tuple[str, ...], format: str, out: str, photos: tuple[str, ...], no_landmarks: bool, **flags: Any
) -> None:
    """Write photos and their labels as a dataset that other tools open."""
    from mtcnn_data.labelling.convert import write_labels

    written = write_labels(sources, format, out, LabelSettings(**flags), photos, landmarks=not no_landmarks)
    folder = short(written.folder)
    click.echo(f"Wrote {folder}. Photos: {_counts(written.photos)}. Boxes: {written.boxes:,}.")
    for note in written.notes:
        click.echo(f"  {note}")
    # A comma parts the classes of the flag, and names are compared without their punctuation.
    classes = ["--classes", ",".join(name.replace(",", " ") for name in written.classes)] if written.classes else []
    click.echo(f"Next, after any corrections:\n  {shlex.join(['mtcnn-data', 'preview', folder, *classes])}")


COMMANDS = (preview, labels)
