"""What both command lines share: results on stdout, progress and one-line errors on stderr."""

import logging
import os
import sqlite3
import sys
from collections.abc import Callable, Sequence
from typing import Any

import click

from mtcnn_data.core.errors import UserError, log, redact

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class Program(click.Group):
    """Turns a user's mistake or a failing disk into one message and a non-zero status."""

    def invoke(self, context: click.Context) -> Any:
        log.handlers, log.propagate = [logging.StreamHandler()], False
        log.setLevel(logging.INFO)
        try:
            return super().invoke(context)
        except BrokenPipeError:
            raise
        except UserError as error:
            raise click.ClickException(str(error)) from None
        except OSError as error:
            raise click.ClickException(f"{redact(str(error))}. Mend that, then run the command again.") from None
        except sqlite3.OperationalError as error:
            cure = "Set TMPDIR to a folder with room."
            raise click.ClickException(f"The list of photos cannot be kept: {error}. {cure}") from None
        except KeyboardInterrupt:
            click.echo("Interrupted. Run the same command to go on.", err=True)
            context.exit(130)

    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)


def progress(total: int, unit: str, initial: int = 0) -> Any:
    """A bar, where logging is at INFO, as on the command line. In a log file it is redrawn seldom."""
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # its thread would keep a build from forking
    interval = 0.1 if sys.stderr.isatty() else 30
    hidden = not log.isEnabledFor(logging.INFO) or total == initial
    return tqdm(total=total, initial=initial, unit=f" {unit}", disable=hidden, mininterval=interval, miniters=1)


def readable(length: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if length < 1000:
            return f"{length:.{0 if unit == 'bytes' else 1}f} {unit}"
        length /= 1000
    return f"{length:,.1f} TB"


def short(url: str) -> str:
    """A path as it can be typed from here."""
    return redact(url).removeprefix(os.getcwd().rstrip("/") + "/")


def spreadsheet_text(path: str) -> str:
    """The same path, spelled so that no spreadsheet takes it for a formula."""
    return f"./{path}" if path.lstrip().startswith(("=", "+", "-", "@")) else path


def columns(rows: Sequence[Sequence[Any]]) -> str:
    """Aligned text: words to the left, and columns that end in a number to the right."""
    cells = [[f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligns = ["<" if isinstance(cell, str) else ">" for cell in rows[-1]]
    lines = ("  ".join(f"{c:{a}{w}}" for c, a, w in zip(row, aligns, widths, strict=True)) for row in cells)
    return "\n".join(f"  {line}".rstrip() for line in lines)


def emit(as_json: bool, result: Any, text: str) -> None:
    import msgspec

    click.echo(msgspec.json.encode(result) if as_json else text)


def options(*decorators: Decorator) -> Decorator:
    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def setting(kind: type, name: str, help: str, **more: Any) -> Decorator:
    """A flag for a setting. It defaults to nothing, so that a recipe can speak."""
    default = getattr(kind, name)
    shown = " ".join(map(str, default)) if isinstance(default, tuple) else default
    suffix = f"  [default: {shown}]" if shown not in (None, "") else ""
    return click.option(f"--{name.replace('_', '-')}", help=help + suffix, **({"type": type(default)} | more))


json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
recipe_option = click.option("--recipe", metavar="FILE", help="A TOML file of settings; flags beat it.")
limit_option = click.option("--limit", type=click.IntRange(1), metavar="N", help="Take only N photos of each source.")
workers_option = click.option("--workers", type=click.IntRange(1), help="Processes.  [default and most: one a core]")


def build_options(kind: type) -> Decorator:
    """The arguments of every command that builds a dataset."""
    return options(
        click.argument("sources", nargs=-1, metavar="[SOURCE]..."),
        setting(kind, "size", "Side in pixels; repeat it for several.", type=int, multiple=True),
        workers_option,
        click.option("--out", metavar="DIR|URL", help="Where manifests/ and shards/ go.  [default: .]"),
        setting(kind, "name", "The dataset is called NAME-SIZE."),
        setting(kind, "seed", "Decides the windows and their order."),
        limit_option,
        recipe_option,
        click.option("--dry-run", is_flag=True, help="Give the counts and the disk space; write nothing."),
        click.option("--overwrite", is_flag=True, help="Replace an existing dataset once the new one is whole."),
        click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
        json_option,
    )


def count_options(kind: type) -> Decorator:
    kinds = ("positives", "parts", "negatives", "landmarks")
    return options(
        *(setting(kind, name, f"{name[:-1].capitalize()} crops for each face.") for name in kinds),
        setting(kind, "boxes", "How to read a one-line WIDER list.", type=click.Choice(["auto", "corners", "xywh"])),
    )
