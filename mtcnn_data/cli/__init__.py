"""The `mtcnn-data` command. It only parses and prints; each command imports what it needs."""

import shlex
from typing import Any

import click

import mtcnn_data
from mtcnn_data.cli import labelling
from mtcnn_data.cli.options import build_options, json_option
from mtcnn_data.cli.program import Program, emit
from mtcnn_data.core.console import short
from mtcnn_data.core.errors import redact
from mtcnn_data.registry import RECORD_KINDS, KindSpec

_SOURCE_HELP = "A SOURCE is a dataset folder, a label file, or a folder of datasets. The default is ./data."
manifest_argument = click.argument("manifest")
where_option = click.option(
    "--where", multiple=True, metavar="FILTER", help="Such as kind=positive or 'iou>0.7'; repeat it for several."
)


@click.group(cls=Program, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(mtcnn_data.__version__)
def main() -> None:
    """Turn face datasets into WebDataset shards with Parquet manifests."""


def _build_command(name: str, spec: KindSpec) -> click.Command:
    """The command that builds one kind of record."""
    settings = spec.load_settings()

    @click.command(spec.command, help=f"{settings.__doc__}\n\n{_SOURCE_HELP}")
    @build_options(settings)
    def build(sources: tuple[str, ...], as_json: bool, **flags: Any) -> None:
        from mtcnn_data.building.build import build_records
        from mtcnn_data.cli.built import emit_built

        emit_built(build_records(name, sources, **flags), as_json)

    return build


for name, spec in RECORD_KINDS.items():
    main.add_command(_build_command(name, spec))


@main.command()
@manifest_argument
@json_option
def inspect(manifest: str, as_json: bool) -> None:
    """Show a dataset's counts, size, recipe and what was left out."""
    from mtcnn_data.store.dataset import StoredDataset
    from mtcnn_data.views.summary import as_dict, in_full

    dataset = StoredDataset.open(manifest)
    url, description = dataset.paths.manifest, dataset.description
    emit(as_json, as_dict(url, description), in_full(url, description))


@main.command()
@manifest_argument
@json_option
def verify(manifest: str, as_json: bool) -> None:
    """Check every byte, target and split. The build command then repairs the damaged shards."""
    from mtcnn_data.views.verify import verify

    result = verify(manifest)
    lines = [f"{short(url)} {fault}" for url, fault in result.damaged.items()] + result.problems
    if result.damaged:
        lines.append("Run the build command again to rebuild only the damaged shards.")
    emit(as_json, result, "\n".join(lines) or f"{redact(manifest)} is whole: {result.rows:,} rows checked.")
    if lines:
        raise SystemExit(1)


for command in labelling.COMMANDS:
    main.add_command(command)


@main.command()
@manifest_argument
@click.option("--out", metavar="FILE", help="The page to write.  [default: NAME.report.html]")
def report(manifest: str, out: str | None) -> None:
    """Write one self-contained HTML page about a dataset."""
    from mtcnn_data.views.report import report

    click.echo(short(report(manifest, out)))


@main.command()
@manifest_argument
@click.option("--out", default="export", metavar="DIR", show_default=True, help="Where the files go.")
@click.option("--layout", type=click.Choice(["folders", "lists"]), default="folders", show_default=True)
@click.option("--split", type=click.Choice(["train", "val", "test", "all"]), default="train", show_default=True)
@where_option
def export(manifest: str, out: str, layout: str, split: str, where: tuple[str, ...]) -> None:
    """Write JPEG files and text lists, as other trainers read them."""
    from mtcnn_data.views.export import export

    folder, count = export(manifest, out, layout, None if split == "all" else split, where)
    click.echo(f"Wrote {count:,} pictures and their lists to {short(folder)}")


@main.command()
@click.argument("folder", metavar="DIR")
@click.option("--photos", default=400, type=click.IntRange(20, 100_000), show_default=True, help="For each layout.")
@click.option("--seed", default=0, type=click.IntRange(0), show_default=True)
def demo(folder: str, photos: int, seed: int) -> None:
    """Draw photos in the CelebA and LFW layouts, under DIR/data."""
    from mtcnn_data.demo.layouts import write_demo

    data = short(write_demo(folder, photos, seed))
    click.echo(f"Drew {data}\nNext:\n  mtcnn-data build {shlex.quote(data)} --size 12 --out {shlex.quote(folder)}")
