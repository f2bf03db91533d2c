"""A dataset on its way: shards are staged with a receipt each, and then published in one go.

OUT/.staging/NAME/plan.json      what is being built
                  FINGERPRINT/   shards/, manifests/ and receipts/; no other build writes here
                  ready.json     the new description; from now on, any rerun finishes the publish
                  damaged.json   the shards that `verify` has named
"""

import json
from collections.abc import Iterable
from contextlib import suppress

import msgspec
from xxhash import xxh3_64_hexdigest

from mtcnn_data.building.lock import ensure_held, locked
from mtcnn_data.building.publish import Publisher
from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_data.recipe import changes
from mtcnn_data.sources.photo import Skip
from mtcnn_data.store.dataset import Count, Description, Paths, Shard, StoredDataset


class Receipt(msgspec.Struct):
    """What a finished task has made. It is written after the task's files, so a rerun can skip that task."""

    task: str
    shard: Shard | None
    counts: list[Count]
    skipped: list[Skip]
    shortfall: dict[str, int]


def staged(paths: Paths, plan: Description) -> Paths:
    """Where a planned dataset is written before it is published. Each plan has a folder of its own."""
    fingerprint = xxh3_64_hexdigest(msgspec.json.encode([plan.recipe, plan.sources, plan.versions]))
    return Paths(f"{paths.staging}/{fingerprint}", paths.name)


def receipt_url(work: Paths, task: str) -> str:
    """Where a task leaves its receipt."""
    return f"{work.root}/receipts/{task}.json"


def differences(old: Description, new: Description) -> list[str]:
    """In words, each way in which the settings or sources of `new` are not those of `old`."""
    found = changes(old.recipe, new.recipe)
    before = {source["name"]: source["digests"] for source in old.sources}
    after = {source["name"]: source["digests"] for source in new.sources}
    if before.keys() != after.keys():
        return [*found, f"the sources were {', '.join(before)}, now {', '.join(after)}"]
    for name, digests in after.items():
        # An older description has fewer kinds of digest.
        changed = [part for part, digest in digests.items() if before[name].get(part, digest) != digest]
        if listed := [part for part in changed if part != "content"]:
            # Datasets without this digest were built under other rules for labels and splits.
            by_rules = "" if "content" in before[name] else ", or this release reads or splits them more carefully"
            found.append(f"the {' and '.join(listed)} of {name} have changed{by_rules}")
        elif changed:
            found.append(f"the contents of the photos of {name} have changed")
    return found


class Stage:
    """One dataset's staging folder.

    Attributes:
        paths: Where the dataset will be published.
        plan: Its description, so far without shards.
        work: Where tasks write.
    """

    def __init__(self, paths: Paths, plan: Description) -> None:
        self.paths = paths
        self.plan = plan
        self.work = staged(paths, plan)
        self._plan_url = f"{paths.staging}/plan.json"
        self._ready_url = f"{paths.staging}/ready.json"

    def _refuse_other(self, other: Description | None, state: str) -> None:
        if other and (found := differences(other, self.plan)):
            raise UserError(
                f"{self.paths.manifest} {state}: {'; '.join(found)}. "
                "Add --overwrite to replace it, or choose another --out or --name."
            )

    def published(self) -> StoredDataset | None:
        """The finished dataset, if it is this one. Another one is refused."""
        description = Description.read(self.paths.description)
        self._refuse_other(description, "was built differently")
        return StoredDataset(self.paths, description) if description else None

    def damaged(self, dataset: StoredDataset) -> set[str]:
        """Shards of the wrong length, and those that `verify` has named."""
        named = json.loads(storage.read(self.paths.damage_list)) if storage.size(self.paths.damage_list) else []
        return set(named) & {shard.name for shard in dataset.shards} | dataset.wrong_sizes().keys()

    def is_publishing(self) -> bool:
        """Whether an earlier run was stopped while it published."""
        return storage.size(self._ready_url) is not None

    def begin(self, overwrite: bool) -> dict[str, Receipt]:
        """Claims the staging folder, and gives the receipts of the tasks that an earlier run finished."""
        ensure_held(renew=True)
        earlier = Description.read(self._plan_url)
        if not overwrite and storage.size(self.paths.description) is None:
            self._refuse_other(earlier, "was begun differently")
        Publisher(self.paths, self.work).prepare()
        if earlier and staged(self.paths, earlier) != self.work:
            storage.remove_tree(staged(self.paths, earlier).root)
        storage.write(self._plan_url, self.plan.encode())
        storage.remove_tree(f"{self.work.root}/tmp")
        urls = [f"{self.work.root}/receipts/{name}" for name in storage.listing(f"{self.work.root}/receipts")]
        receipts = [receipt for receipt in storage.each(_read_receipt, urls) if receipt]
        shards = [receipt.shard for receipt in receipts if receipt.shard]
        lost = StoredDataset(self.work, msgspec.structs.replace(self.plan, shards=shards)).wrong_sizes()
        return {receipt.task: receipt for receipt in receipts if receipt.task not in lost}

    def discard(self) -> None:
        """Deletes all that is staged for this dataset."""
        ensure_held(renew=True)
        storage.remove_tree(self.paths.staging)

    def sweep(self) -> None:
        """Clears what a kill just after publishing left behind, unless it is another build's."""
        earlier = Description.read(self._plan_url)
        if storage.listing(self.paths.staging) and not (earlier and differences(earlier, self.plan)):
            with suppress(UserError, OSError), locked(self.paths):
                if not self.is_publishing():  # another build may have come and been killed since we looked
                    self.discard()

    def repair(self, dataset: StoredDataset, receipts: Iterable[Receipt]) -> None:
        """Replaces damaged shards of a published dataset by the staged ones, which must have the original bytes."""
        ensure_held(renew=True)
        stored = {shard.name: shard for shard in dataset.shards}
        for receipt in receipts:
            if receipt.shard != stored.get(receipt.task):
                raise UserError(
                    f"{self.paths.tar(receipt.task)} comes out differently now: its photos or the library "
                    "versions have changed. Add --overwrite to build the whole dataset again."
                )
            if receipt.shard:
                storage.move(self.work.tar(receipt.task), self.paths.tar(receipt.task))
                storage.move(self.work.part(receipt.task), self.paths.part(receipt.task))
        self.discard()

    def publish(self, description: Description) -> None:
        """Makes the staged files the dataset, in place of any older one."""
        ensure_held(renew=True)
        Publisher(self.paths, self.work).check_names(description)
        storage.write(self._ready_url, description.encode())
        self.finish_publish()

    def finish_publish(self) -> Description | None:
        """Finishes a publish that has begun, whichever run began it, and gives the dataset's description."""
        new = Description.read(self._ready_url)
        if new is None:
            return None
        work = staged(self.paths, new)
        Publisher(self.paths, work).publish(new)
        storage.remove_tree(work.root)
        storage.remove(self._ready_url)
        self.discard()
        return Description.read(self.paths.description)


def _read_receipt(url: str) -> Receipt | None:
    try:
        return msgspec.json.decode(storage.read(url), type=Receipt)
    except msgspec.DecodeError:  # cut by a power failure
        return None
