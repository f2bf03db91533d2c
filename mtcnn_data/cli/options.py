"""The options that commands of both programs share."""

from collections.abc import Callable
from typing import Any

import click

from mtcnn_data.settings import BuildSettings

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def options(*decorators: Decorator) -> Decorator:
    """Several of click's decorators as one."""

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
    more.setdefault("type", str if default is None else type(default))
    return click.option(f"--{name.replace('_', '-')}", help=help + suffix, **more)


json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
recipe_option = click.option("--recipe", metavar="FILE", help="A TOML file of settings; flags beat it.")
limit_option = click.option("--limit", type=click.IntRange(1), metavar="N", help="Take only N photos of each source.")
workers_option = click.option("--workers", type=click.IntRange(1), help="Processes.  [default and most: one a core]")


def _class_names(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> tuple[str, ...] | None:
    return tuple(name.strip() for text in texts for name in text.split(",") if name.strip()) or None


def _split_names(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, str] | None:
    splits = {}
    for text in texts:
        name, _, split = text.rpartition("=")
        if not name or split not in ("train", "val", "test"):
            raise click.BadParameter(f"write {text!r} as NAME=train, NAME=val or NAME=test.")
        splits[name] = split
    return splits or None


# The fields of `LabelSettings`.
label_options = options(
    click.option(
        "--classes",
        multiple=True,
        metavar="NAME,...",
        callback=_class_names,
        help="The classes that are faces, or `all`.  [default: those named face]",
    ),
    click.option(
        "--boxes",
        type=click.Choice(["auto", "corners", "xywh", "centres"]),
        help="What four numbers mean where the file does not say.",
    ),
    click.option(
        "--sizes",
        type=click.Choice(["stretch", "ignore"]),
        help="What to do where a photo has another shape than its labels state.",
    ),
    click.option(
        "--as-split",
        "splits",
        multiple=True,
        metavar="NAME=SPLIT",
        callback=_split_names,
        help="The split that a file, folder or subset of this name is.",
    ),
)


def build_options(kind: type[BuildSettings]) -> Decorator:
    """The arguments of every command that builds a dataset."""
    return options(
        click.argument("sources", nargs=-1, metavar="[SOURCE]..."),
        setting(kind, "size", "Side in pixels; repeat it for several.", type=int, multiple=True),
        *(setting(kind, name, help) for name, help in kind.flags.items()),
        workers_option,
        click.option("--out", metavar="DIR|URL", help="Where manifests/ and shards/ go.  [default: .]"),
        setting(kind, "name", "The dataset is called NAME-SIZE."),
        setting(kind, "seed", "Decides the windows and their order."),
        limit_option,
        label_options,
        recipe_option,
        click.option("--dry-run", is_flag=True, help="Give the counts and the disk space; write nothing."),
        click.option("--overwrite", is_flag=True, help="Replace an existing dataset once the new one is whole."),
        click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
        json_option,
    )
