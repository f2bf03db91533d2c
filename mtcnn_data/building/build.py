"""The build that crops, mined crops and faces all go through."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_hexdigest

from mtcnn_data.building import plan
from mtcnn_data.building.hashing import survey_on_workers
from mtcnn_data.building.lock import locked
from mtcnn_data.building.plan import SHARD_BYTES, Job, Maker, Task
from mtcnn_data.building.stage import Receipt, Stage, differences, receipt_url
from mtcnn_data.building.versions import versions
from mtcnn_data.core.arrow import Coded
from mtcnn_data.core.console import progress, readable
from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_data.records.crops import layout as records
from mtcnn_data.settings import Common
from mtcnn_data.sources.discover import Sources
from mtcnn_data.sources.format import Need
from mtcnn_data.sources.photo import UNREADABLE, Skip
from mtcnn_data.sources.source import Source, check_bad_photos, read_sources
from mtcnn_data.store import manifest
from mtcnn_data.store.dataset import Count, Description, Paths, Shard, StoredDataset

_MANIFEST_ROW_BYTES = 80


@dataclass(frozen=True)
class Options:
    """How to run a build. None of these changes its bytes."""

    out: storage.Location = "."
    workers: int | None = None
    scheduler: str | None = None
    dry_run: bool = False
    overwrite: bool = False

    @classmethod
    def take(cls, keywords: dict[str, Any]) -> "Options":
        """Removes the options from a call's keywords, which leaves the settings."""
        given = {name: keywords.pop(name, None) for name in cls.__dataclass_fields__}
        options = cls(**{name: value for name, value in given.items() if value is not None})
        if options.workers is not None and options.workers < 1:
            raise UserError("workers must be at least 1. Leave it out to use every core.")
        return options


class Built(NamedTuple):
    manifest: str
    status: Literal["built", "unchanged", "mended", "planned"]
    description: Description


@dataclass
class _Target:
    """One size's dataset while it is built."""

    stage: Stage
    budget: int
    units: dict[str, slice]
    existing: StoredDataset | None = None
    receipts: dict[str, Receipt] = field(default_factory=dict)


def read_for_build(
    sources: Sources, need: Need, settings: Common, options: Options, loose: bool = False
) -> list[Source]:
    """Reads the sources, and has the workers hash their photos. A dry run opens no photo."""
    survey = partial(survey_on_workers, workers=options.workers, scheduler=options.scheduler)
    return read_sources(
        sources, need, settings, loose=loose, survey=survey, limit=settings.limit, open_photos=not options.dry_run
    )


def tally(counts: Iterable[Count]) -> list[Count]:
    rows = Counter[tuple[str, str, str]]()
    for count in counts:
        rows[count.split, count.kind, count.source] += count.rows
    return [Count(*key, total) for key, total in sorted(rows.items()) if total]


def _reasons(skipped: Iterable[Skip]) -> dict[str, int]:
    return dict(sorted(Counter(skip.reason for skip in skipped).items()))


def _target(job: Job, sources: list[dict[str, Any]], size: int, root: str) -> _Target:
    rows = sum(count.rows for count in job.counts)
    description = Description(
        content=job.content,
        size=size,
        recipe=msgspec.json.decode(
            msgspec.json.encode(asdict(job.settings) | job.recipe.get(size, {}) | {"size": size})
        ),
        versions=versions(),
        sources=sources,
        columns=job.columns,
        rows=rows,
        bytes=rows * (job.record_bytes[size] + _MANIFEST_ROW_BYTES),
        counts=job.counts,
        skipped=_reasons(job.skipped),
    )
    budget = min(job.task_cost, max(1, SHARD_BYTES // job.record_bytes[size]))
    stage = Stage(Paths(root, f"{job.settings.name}-{size}"), description)
    return _Target(stage, budget, plan.partition(job.work, budget))


def run(job: Job, options: Options) -> list[Built]:
    if not job.counts:
        why = ", ".join(f"{count:,} {reason}" for reason, count in _reasons(job.skipped).items())
        raise UserError(f"Nothing to build. Check the counts and each source's role{why and f'; left out: {why}'}.")
    root, sources = storage.normal(options.out).rstrip("/"), [source.summary() for source in job.work.sources]
    targets = [_target(job, sources, size, root) for size in dict.fromkeys(job.settings.size)]
    if options.dry_run:
        return [Built(target.stage.paths.manifest, "planned", target.stage.plan) for target in targets]
    results: dict[int, Built] = {}
    with ExitStack() as locks:
        for at, target in enumerate(targets):
            if done := _prepare(target, options.overwrite, locks):
                results[at] = done
        pending = [target for at, target in enumerate(targets) if at not in results]
        _check_space(pending, root)
        for budget in dict.fromkeys(target.budget for target in pending):
            _run_tasks(job, [target for target in pending if target.budget == budget], options)
        return [results.get(at) or _finish(job, target) for at, target in enumerate(targets)]


def _prepare(target: _Target, overwrite: bool, locks: ExitStack) -> Built | None:
    """Works out which tasks are left, or gives the result if none are."""
    stage = target.stage

    def unchanged() -> Built | None:
        target.existing = None if overwrite or stage.is_publishing() else stage.published()
        if target.existing and not stage.damaged(target.existing):
            stage.sweep()
            return Built(stage.paths.manifest, "unchanged", target.existing.description)
        return None

    if done := unchanged():  # without the lock, which a read-only folder would not give
        return done
    locks.enter_context(locked(stage.paths))
    if (finished := stage.finish_publish()) and not differences(finished, stage.plan):
        return Built(stage.paths.manifest, "built", finished)
    if done := unchanged():
        return done
    if target.existing:
        damaged = stage.damaged(target.existing)
        target.units = {name: units for name, units in target.units.items() if name in damaged}
    target.receipts = {name: receipt for name, receipt in stage.begin(overwrite).items() if name in target.units}
    return None


def _check_space(targets: Sequence[_Target], root: str) -> None:
    needed = 0
    for target in targets:
        mended = target.existing and [s.bytes for s in target.existing.shards if s.name in target.units]
        needed += sum(mended) if mended else target.stage.plan.bytes
        needed -= sum(receipt.shard.bytes for receipt in target.receipts.values() if receipt.shard)
    free = storage.free_bytes(root or "/")
    if free is not None and needed > free:
        for target in targets:
            if not target.receipts and not target.existing:
                target.stage.discard()
        raise UserError(
            f"This build needs {readable(needed)}, but {root} has {readable(free)} free. "
            "Free some space, lower the counts, or choose another --out."
        )


def _run_tasks(job: Job, targets: Sequence[_Target], options: Options) -> None:
    """Runs the tasks of sizes that share them, so that each photo is read once."""
    from mtcnn_data.building.workers import run_tasks  # a finished build need not wait for joblib to load

    left = {name: units for t in targets for name, units in t.units.items() if name not in t.receipts}
    calls = (
        (
            job.make,
            task,
            {t.stage.plan.size: (t.existing or StoredDataset(t.stage.work, t.stage.plan)).schema for t in targets},
            {t.stage.plan.size: t.stage.work for t in targets if task.name in t.units.keys() - t.receipts.keys()},
        )
        for task in plan.tasks(job.work, left)
    )
    by_size = {target.stage.plan.size: target for target in targets}
    needs = [source.photos(np.arange(1)).location[0] for source in job.work.sources]
    needs.append(f"{targets[0].stage.paths.staging}/plan.json")
    total = len({name for target in targets for name in target.units})
    with progress(total, "shards", initial=total - len(left)) as bar:
        for receipts in run_tasks(_execute, calls, len(left), options.workers, options.scheduler, needs):
            for size, receipt in receipts.items():
                by_size[size].receipts[receipt.task] = receipt
            bar.update()


def _execute(make: Maker, task: Task, schemas: dict[int, pa.Schema], outputs: dict[int, Paths]) -> dict[int, Receipt]:
    """Runs in a worker. Running it twice writes the same bytes twice."""
    prefixes = {size: records.key_prefix(work.name, task.name) for size, work in outputs.items()}
    receipts = {}
    for (size, work), made in zip(outputs.items(), make(task, prefixes), strict=True):
        rows, shard, scratch = sum(count.rows for count in made.counts), None, f"{work.root}/tmp"
        if rows:
            path, each = f"shards/{work.name}/{task.name}.tar", np.zeros(rows, np.int32)
            named = {"shard": Coded([path], each), "split": Coded([task.split], each)}
            columns = made.columns | named | {"key": records.keys(prefixes[size], rows)}
            part = manifest.encode(
                manifest.stamped(schemas[size], path, f"{made.seal:016x}")
                if "image_digest" in schemas[size].names
                else schemas[size],
                columns,
            )
            storage.write(work.tar(task.name), made.tar, scratch)
            storage.write(work.part(task.name), part, scratch)
            shard = Shard(path, rows, made.length, f"{made.seal:016x}", len(part), xxh3_64_hexdigest(part))
        receipts[size] = Receipt(task.name, shard, made.counts, made.skipped, made.shortfall)
        storage.write(receipt_url(work, task.name), msgspec.json.encode(receipts[size]), scratch)
    return receipts


def _finish(job: Job, target: _Target) -> Built:
    stage, receipts = target.stage, [target.receipts[name] for name in sorted(target.units)]
    if target.existing:
        stage.mend(target.existing, receipts)
        return Built(stage.paths.manifest, "mended", target.existing.description)
    skipped = list(dict.fromkeys(job.skipped + [skip for receipt in receipts for skip in receipt.skipped]))
    shards = [receipt.shard for receipt in receipts if receipt.shard]
    try:
        for source in job.work.sources:
            unreadable = [skip for skip in skipped if skip.reason == UNREADABLE and skip.source == source.name]
            check_bad_photos(source, unreadable, job.settings.limit)
        if not shards:
            raise UserError(f"No photo gave a crop for {stage.paths.name}. Check the labels against the photos.")
    except UserError:
        stage.discard()
        raise
    description = msgspec.structs.replace(
        stage.plan,
        rows=sum(shard.rows for shard in shards),
        bytes=sum(shard.bytes + shard.manifest_bytes for shard in shards),
        counts=tally(count for receipt in receipts for count in receipt.counts),
        shortfall=dict(sorted(sum((Counter(receipt.shortfall) for receipt in receipts), Counter()).items())),
        shards=shards,
    )
    if pairs := _listed_pairs(job, StoredDataset(stage.work, description), skipped):
        storage.write(stage.work.pairs, manifest.encode_rows(manifest.PAIRS, pairs))
    description.pairs, description.skipped = len(pairs), _reasons(skipped)
    storage.write(stage.work.skipped, manifest.encode_rows(manifest.SKIPPED, skipped))
    stage.publish(description)
    return Built(stage.paths.manifest, "built", description)


def _listed_pairs(job: Job, dataset: StoredDataset, skipped: list[Skip]) -> list[tuple[str, str, bool, int]]:
    """The sources' pairs by key. Those that lost a photo join `skipped`."""
    paired = [source for source in job.work.sources if len(source.pairs)]
    keys, pairs = dict[tuple[str, str], str](), []
    for part in dataset.parts(["source", "image", "key"]) if paired else ():
        keys |= {(source, image): key for source, image, key in zip(*part.to_pydict().values(), strict=True)}
    for source in paired:
        images = list(source.column("image"))
        for (*rows, same, fold), names in zip(source.pairs.tolist(), source.pair_names, strict=True):
            a, b = (keys.get((source.name, images[row])) if row >= 0 else None for row in rows)
            if a and b:
                pairs.append((a, b, bool(same), fold))
            else:
                skipped.append(Skip(source.name, names[0], -1, "pair without its photos", f"paired with {names[1]}"))
    return pairs
