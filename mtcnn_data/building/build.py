"""The one build, from top to bottom: sources, plan, tasks, publish."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from mtcnn_data.building.execute import Destination, execute
from mtcnn_data.building.hashing import survey_on_workers
from mtcnn_data.building.options import Built, Options
from mtcnn_data.building.output import Output, check_space
from mtcnn_data.building.plan import Plan, make_plan
from mtcnn_data.building.splits import assign_splits
from mtcnn_data.core.console import progress
from mtcnn_data.core.errors import log
from mtcnn_data.io import storage
from mtcnn_data.recipe import Recipe
from mtcnn_data.records.kind import RecordKind
from mtcnn_data.registry import kind_spec
from mtcnn_data.sources.discover import Sources
from mtcnn_data.sources.source import Source, read_sources


def build(sources: Sources = None, *, recipe: storage.Location | None = None, **keywords: Any) -> list[Built]:
    """`mtcnn-data build` from Python.

    Args:
        sources: Dataset folders or label files, or None for ./data.
        recipe: A TOML file with a `[build]` table.
        **keywords: The command's flags (`size=12` or `size=[12, 24]`, `out`, `workers`, ...), and any key of `[build]`.

    Returns:
        A result for each size.
    """
    return build_records("crops", sources, recipe=recipe, **keywords)


def build_faces(sources: Sources = None, *, recipe: storage.Location | None = None, **keywords: Any) -> list[Built]:
    """`mtcnn-data build-faces` from Python. It is called as `build` is, with the keys of a `[faces]` table."""
    return build_records("faces", sources, recipe=recipe, **keywords)


def build_photos(sources: Sources = None, *, recipe: storage.Location | None = None, **keywords: Any) -> list[Built]:
    """`mtcnn-data build-photos` from Python. It is called as `build` is, with the keys of a `[build_photos]` table."""
    return build_records("photos", sources, recipe=recipe, **keywords)


def build_records(
    content: str, sources: Sources = None, *, recipe: storage.Location | None = None, **keywords: Any
) -> list[Built]:
    """Builds a dataset of the record kind named `content`. The other arguments are those of `build`."""
    spec, options, recipe_file = kind_spec(content), Options.take(keywords), Recipe(recipe)
    settings = recipe_file.settings(spec.load_settings(), recipe_file.table(spec.table), keywords)
    return run_build(plan_build(spec.load_kind()(settings), sources, options), options)


def plan_build(kind: RecordKind, sources: Sources, options: Options) -> Plan:
    """Reads the sources, and plans their records."""
    return make_plan(kind, read_for_build(kind, sources, options))


def read_for_build(kind: RecordKind, sources: Sources, options: Options) -> list[Source]:
    """Reads the labels, has the workers hash the photos, and assigns the roles and the splits."""
    settings = kind.settings
    read = read_sources(
        sources,
        kind.need,
        settings,
        loose=kind.takes_unlabelled,
        survey=partial(survey_on_workers, workers=options.workers, scheduler=options.scheduler),
        limit=settings.limit,
        open_photos=not options.dry_run,
    )
    for sentence in kind.assign_roles(read):
        log.info("%s", sentence)
    assign_splits(read, settings.val_share, keep_people=kind.keeps_people_whole)
    return read


def run_build(plan: Plan, options: Options) -> list[Built]:
    """Runs the tasks that no earlier run has finished, and publishes a dataset for each size."""
    root = storage.normal(options.out).rstrip("/")
    outputs = [Output(plan, size, root) for size in dict.fromkeys(plan.kind.settings.size)]
    if options.dry_run:
        return [Built(output.stage.paths.manifest, "planned", output.stage.plan) for output in outputs]
    with ExitStack() as locks:
        for output in outputs:
            output.prepare(options.overwrite, locks)
        pending = [output for output in outputs if output.result is None]
        check_space(pending, root)
        for budget in dict.fromkeys(output.budget for output in pending):
            _run_tasks(plan, [output for output in pending if output.budget == budget], options)
        return [output.result or output.publish() for output in outputs]


def _run_tasks(plan: Plan, outputs: Sequence[Output], options: Options) -> None:
    """Runs the tasks of sizes that share them, so that each photo is read once."""
    from mtcnn_data.building.workers import run_tasks  # a finished build need not wait for joblib to load

    spans = {name: span for output in outputs for name, span in output.spans.items()}
    left = {name: span for name, span in spans.items() if any(output.needs(name) for output in outputs)}
    destinations = {output.size: Destination(output.stage.work, output.schema) for output in outputs}
    calls = (
        (plan.kind, task, {output.size: destinations[output.size] for output in outputs if output.needs(task.name)})
        for task in plan.tasks(left)
    )
    # A cluster's workers must see the sources and the staging folder.
    must_see = [source.files.locations(np.arange(1))[0] for source in plan.sources]
    must_see.append(f"{outputs[0].stage.paths.staging}/plan.json")
    by_size = {output.size: output for output in outputs}
    with progress(len(spans), "shards", initial=len(spans) - len(left)) as bar:
        for receipts in run_tasks(execute, calls, len(left), options.workers, options.scheduler, must_see):
            for size, receipt in receipts.items():
                by_size[size].receipts[receipt.task] = receipt
            bar.update()
