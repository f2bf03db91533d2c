"""A dataset on its way: shards are staged with a receipt each, and then published in one go.

OUT/.staging/NAME/plan.json      what is being built
                  FINGERPRINT/   shards/, manifests/ and receipts/; no other build writes here
                  ready.json     the new description; from now on, any rerun finishes the publish
                  old.json       the description that it replaces
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec
from xxhash import xxh3_64_hexdigest

from mtcnn_data.building.lock import locked
from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_data.recipe import changes
from mtcnn_data.sources.photo import Skip
from mtcnn_data.store.dataset import Count, Description, Paths, Shard, StoredDataset


class Receipt(msgspec.Struct):
    task: str
    shard: Shard | None
    counts: list[Count]
    skipped: list[Skip]
    shortfall: dict[str, int]


def staged(paths: Paths, plan: Description) -> Paths:
    fingerprint = xxh3_64_hexdigest(msgspec.json.encode([plan.recipe, plan.sources, plan.versions]))
    return Paths(f"{paths.staging}/{fingerprint}", paths.name)


def receipt_url(work: Paths, task: str) -> str:
    return f"{work.root}/receipts/{task}.json"


def differences(old: Description, new: Description) -> list[str]:
    found = changes(old.recipe, new.recipe)
    before, after = ({source["name"]: source for source in d.sources} for d in (old, new))
    if before.keys() != after.keys():
        return [*found, f"the sources were {', '.join(before)}, now {', '.join(after)}"]
    for name, source in after.items():
        changed = [part for part, digest in source["digests"].items() if before[name]["digests"].get(part) != digest]
        found += [f"the {' and '.join(changed)} of {name} have changed"] if changed else []
    return found


class Stage:
    def __init__(self, paths: Paths, plan: Description) -> None:
        self.paths, self.plan, self.work = paths, plan, staged(paths, plan)
        self._plan_url, self._ready_url = f"{paths.staging}/plan.json", f"{paths.staging}/ready.json"
        self._old_url = f"{paths.staging}/old.json"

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
        return storage.size(self._ready_url) is not None

    def begin(self, overwrite: bool) -> dict[str, Receipt]:
        """Claims the staging folder, and gives the receipts of the tasks that an earlier run finished."""
        earlier = Description.read(self._plan_url)
        if storage.size(self.paths.description) is None:
            if not overwrite:
                self._refuse_other(earlier, "was begun differently")
            for folder in (self.paths.manifest, self.paths.shards):
                if storage.listing(folder):
                    raise UserError(f"{folder} holds files of no finished build. Move them, or choose another --out.")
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
        storage.remove_tree(self.paths.staging)

    def sweep(self) -> None:
        """Clears what a kill just after publishing left behind, unless it is another build's."""
        earlier = Description.read(self._plan_url)
        if storage.listing(self.paths.staging) and not (earlier and differences(earlier, self.plan)):
            with suppress(UserError, OSError), locked(self.paths):
                self.discard()

    def mend(self, dataset: StoredDataset, receipts: Iterable[Receipt]) -> None:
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
        storage.write(self._ready_url, description.encode())
        self.finish_publish()

    def finish_publish(self) -> Description | None:
        """Every step can be repeated, so a kill anywhere loses nothing."""
        new = Description.read(self._ready_url)
        if new is None:
            return None
        paths, work = self.paths, staged(self.paths, new)
        if storage.size(paths.description) is not None and storage.size(work.skipped) is not None:
            storage.move(paths.description, self._old_url)
        old = Description.read(self._old_url)
        for folder, target, suffix in ((work.shards, paths.shards, "tar"), (work.manifest, paths.manifest, "parquet")):
            before, after = ({f"{shard.name}.{suffix}" for shard in d.shards} if d else set() for d in (old, new))
            swap = _swap_objects if storage.is_remote(target) else _swap_folder
            swap(folder, target, before, after)
        if not new.pairs and old and old.pairs:
            storage.remove(paths.pairs)
        for source, target in ((work.pairs, paths.pairs), (work.skipped, paths.skipped)):
            if storage.size(source) is not None:
                storage.move(source, target)
        storage.write(paths.description, new.encode(), scratch=paths.staging)
        storage.remove_tree(work.root)
        storage.remove(self._old_url)
        storage.remove(self._ready_url)
        self.discard()
        return new


def _read_receipt(url: str) -> Any:
    try:
        return msgspec.json.decode(storage.read(url), type=Receipt)
    except msgspec.DecodeError:  # cut by a power failure
        return None


def _swap_folder(folder: str, target: str, before: set[str], after: set[str]) -> None:
    aside = f"{folder}.old"
    if storage.size(folder) is not None:
        if storage.size(target) is not None:
            storage.move(target, aside)
        storage.move(folder, target)
    for name in storage.listing(aside).keys() - before - after:  # the user's own files stay
        storage.move(f"{aside}/{name}", f"{target}/{name}")


def _swap_objects(folder: str, target: str, before: set[str], after: set[str]) -> None:
    storage.each(
        lambda name: storage.move(f"{folder}/{name}", f"{target}/{name}"), storage.listing(folder).keys() & after
    )
    storage.each(lambda name: storage.remove(f"{target}/{name}"), before - after)
