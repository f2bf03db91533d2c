"""The commands that show labels, and hand them to other tools."""

import click

from mtcnn_data.core.console import short


@click.command()
@click.argument("manifest")
@click.option("--out", metavar="FILE", help="The PNG to write.  [default: NAME.preview.png]")
@click.option("--count", default=96, type=click.IntRange(1, 2000), show_default=True, help="How many crops.")
@click.option("--seed", default=0, type=click.IntRange(0), show_default=True, help="Which crops.")
@click.option(
    "--where", multiple=True, metavar="FILTER", help="Such as kind=positive or 'iou>0.7'; repeat it for several."
)
def preview(manifest: str, out: str | None, count: int, seed: int, where: tuple[str, ...]) -> None:
    """Draw a contact sheet, with the stored boxes and landmarks."""
    from mtcnn_data.views.preview import preview

    click.echo(short(preview(manifest, out, count, seed, where)))


COMMANDS = (preview,)
