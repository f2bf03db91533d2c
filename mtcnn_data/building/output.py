"""One size's dataset while it is built: which tasks are left, and what their receipts add up to."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack

import msgspec
import pyarrow as pa

from mtcnn_data.building.lock import locked
from mtcnn_data.building.options import Built
from mtcnn_data.building.plan import Plan, tally
from mtcnn_data.building.stage import Receipt, Stage, differences
from mtcnn_data.core.console import readable
from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_data.sources.photo import UNREADABLE, Skip
from mtcnn_data.sources.settled import Source, check_bad_photos
from mtcnn_data.store import manifest
from mtcnn_data.store.dataset import Paths, StoredDataset


class Output:
    """The dataset of one size.

    Attributes:
        budget: What its tasks cost at most. Outputs with the same budget have the same tasks.
        spans: Its tasks, as `Plan.partition` gives them. For a repair, only those of the damaged shards.
        receipts: Those of the tasks that are done.
        result: Set once nothing is left to do.
    """

    def __init__(self, plan: Plan, size: int, root: str) -> None:
        self.size = size
        self.stage = Stage(Paths(root, f"{plan.kind.settings.name}-{size}"), plan.description(size))
        self.budget = plan.budget(size)
        self.spans: dict[str, slice] = {}
        self.receipts: dict[str, Receipt] = {}
        self.result: Built | None = None
        self._plan = plan
        self._to_repair: StoredDataset | None = None

    @property
    def schema(self) -> pa.Schema:
        """Of its manifest. A repaired shard has the columns that its dataset was built with."""
        return (self._to_repair or StoredDataset(self.stage.work, self.stage.plan)).schema

    def needs(self, task: str) -> bool:
        """Whether a task is still to be run for this size."""
        return task in self.spans and task not in self.receipts

    def prepare(self, overwrite: bool, locks: ExitStack) -> None:
        """Works out which tasks are left. If any are, the dataset's lock is added to `locks`."""
        stage = self.stage
        self._look_at_published(overwrite)  # first without the lock, which a read-only folder would not give
        if self.result:
            return
        locks.enter_context(locked(stage.paths))
        published = stage.finish_publish()
        if published and not differences(published, stage.plan):
            self.result = Built(stage.paths.manifest, "built", published)
        else:
            self._look_at_published(overwrite)  # again, since another build may have ended meanwhile
        if self.result:
            return
        self.spans = self._plan.partition(self.budget)
        if self._to_repair:
            damaged = stage.damaged(self._to_repair)
            self.spans = {name: span for name, span in self.spans.items() if name in damaged}
        self.receipts = {name: receipt for name, receipt in stage.begin(overwrite).items() if name in self.spans}

    def _look_at_published(self, overwrite: bool) -> None:
        """If this dataset is there already, it is either the result, or damaged and to be repaired."""
        stage = self.stage
        published = None if overwrite or stage.is_publishing() else stage.published()
        if published and not stage.damaged(published):
            stage.sweep()
            self.result = Built(stage.paths.manifest, "unchanged", published.description)
        else:
            self._to_repair = published

    def bytes_to_write(self) -> int:
        """About how much is still to be written."""
        written = sum(receipt.shard.bytes for receipt in self.receipts.values() if receipt.shard)
        if self._to_repair:
            return sum(shard.bytes for shard in self._to_repair.shards if shard.name in self.spans) - written
        return self.stage.plan.bytes - written

    def discard_if_empty(self) -> None:
        """Removes the staging folder, unless it holds work or serves a repair."""
        if not self.receipts and not self._to_repair:
            self.stage.discard()

    def publish(self) -> Built:
        """Makes the staged shards the dataset, or repairs it with them."""
        stage = self.stage
        receipts = [self.receipts[name] for name in sorted(self.spans)]
        if self._to_repair:
            stage.repair(self._to_repair, receipts)
            return Built(stage.paths.manifest, "mended", self._to_repair.description)
        # A photo that is split among tasks is named by each of them.
        skips = list(dict.fromkeys(skip for receipt in receipts for skip in receipt.skipped))
        shards = [receipt.shard for receipt in receipts if receipt.shard]
        try:
            for source in self._plan.sources:
                unreadable = [skip for skip in skips if skip.reason == UNREADABLE and skip.source == source.name]
                check_bad_photos(source, unreadable, self._plan.kind.settings.limit)
            if not shards:
                raise UserError(f"No photo gave a record for {stage.paths.name}. Check the labels against the photos.")
        except UserError:
            stage.discard()
            raise
        shortfall = sum((Counter(receipt.shortfall) for receipt in receipts), Counter[str]())
        description = msgspec.structs.replace(
            stage.plan,
            rows=sum(shard.rows for shard in shards),
            bytes=sum(shard.bytes + shard.manifest_bytes for shard in shards),
            counts=tally(count for receipt in receipts for count in receipt.counts),
            shortfall=dict(sorted(shortfall.items())),
            shards=shards,
        )
        pairs, lost_pairs = _listed_pairs(self._plan.sources, StoredDataset(stage.work, description))
        if pairs:
            storage.write(stage.work.pairs, manifest.encode_rows(manifest.PAIRS, pairs))
        skipped = self._plan.skipped.plus([*skips, *lost_pairs])
        storage.write(stage.work.skipped, skipped.encode())
        description.pairs, description.skipped = len(pairs), skipped.reasons
        stage.publish(description)
        return Built(stage.paths.manifest, "built", description)


def check_space(outputs: Sequence[Output], root: str) -> None:
    """Refuses a build that cannot fit on its disk, before it starts."""
    needed, free = sum(output.bytes_to_write() for output in outputs), storage.free_bytes(root or "/")
    if free is not None and needed > free:
        for output in outputs:
            output.discard_if_empty()
        raise UserError(
            f"This build needs {readable(needed)}, but {root} has {readable(free)} free. "
            "Free some space, lower the counts, or choose another --out."
        )


def _listed_pairs(
    sources: Sequence[Source], dataset: StoredDataset
) -> tuple[list[tuple[str, str, bool, int]], list[Skip]]:
    """The sources' pairs as rows of `NAME.pairs.parquet`, and those that have lost a photo."""
    paired = [source for source in sources if len(source.pairs)]
    paired_names = {source.name for source in paired}  # another source may have millions of rows
    keys: dict[tuple[str, str], str] = {}
    for part in dataset.parts(["source", "image", "key"]) if paired else ():
        listed = (row for row in part.to_pylist() if row["source"] in paired_names)
        keys |= {(row["source"], row["image"]): row["key"] for row in listed}
    pairs, lost = [], []
    for source in paired:
        images = list(source.column("image"))
        for (*rows, same, fold), names in zip(source.pairs.tolist(), source.pair_names, strict=True):
            a, b = (keys.get((source.name, images[row])) if row >= 0 else None for row in rows)
            if a and b:
                pairs.append((a, b, bool(same), fold))
            else:
                lost.append(Skip(source.name, names[0], -1, "pair without its photos", f"paired with {names[1]}"))
    return pairs, lost
