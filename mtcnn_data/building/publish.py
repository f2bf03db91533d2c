"""Puts a staged dataset in the place of the old one. Every step can be repeated, so a kill anywhere loses nothing.

Only files that the old or the new description lists are ever moved or deleted. While the files are exchanged, the
dataset has no description, so no one reads it. Both descriptions then lie in OUT/manifests under hidden names, and
still tell our files from the user's if OUT/.staging is deleted.
"""

import errno
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass

from mtcnn_data.building.lock import ensure_held
from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_data.store.dataset import Description, Paths

_FILES_AT_ONCE = 256  # between two looks at the lease


@dataclass(frozen=True)
class _Folder:
    """A dataset's folder of shards, or of manifest parts."""

    staged: str
    target: str
    suffix: str

    @property
    def incoming(self) -> str:
        """Where files from another disk wait, so that the old dataset stays usable while they are copied."""
        return f"{self.target}/.mtcnn-incoming"

    @property
    def aside(self) -> str:
        """Where the old folder goes when it is replaced whole."""
        return f"{self.staged}.old"

    def names(self, *descriptions: Description | None) -> set[str]:
        """The files here that the descriptions list."""
        return {f"{shard.name}.{self.suffix}" for each in descriptions if each for shard in each.shards}


class Publisher:
    """Moves the dataset that is staged under `work` to `paths`. Call it only under the dataset's lock."""

    def __init__(self, paths: Paths, work: Paths) -> None:
        self._paths = paths
        self._work = work
        self._folders = _Folder(work.shards, paths.shards, "tar"), _Folder(work.manifest, paths.manifest, "parquet")
        hidden = f"{storage.parent(paths.manifest)}/.{paths.name}"
        self._old_url = f"{hidden}.outgoing"
        self._new_url = f"{hidden}.incoming"

    def prepare(self) -> None:
        """Before a build: clears what an abandoned publish left, and refuses folders that are someone else's."""
        is_published = Description.read(self._paths.description) is not None
        old, new = Description.read(self._old_url), Description.read(self._new_url)
        for folder in self._folders:
            storage.remove_tree(folder.incoming)
            if is_published:
                continue
            if old or new:
                _remove_files(folder.target, folder.names(old, new))
            elif storage.listing(folder.target):
                raise UserError(
                    f"{folder.target} holds files of no finished build. Move them, or choose another --out."
                )

    def check_names(self, new: Description) -> None:
        """Refuses to go on if a new file would take the name of one of the user's."""
        old = Description.read(self._paths.description)
        for folder in self._folders:
            if taken := storage.listing(folder.target).keys() & (folder.names(new) - folder.names(old)):
                raise _in_the_way(f"{folder.target}/{min(taken)}")

    def publish(self, new: Description) -> None:
        """Exchanges the files, and then gives the dataset the description `new`."""
        paths, work = self._paths, self._work
        has_description = storage.size(paths.description) is not None
        if has_description and storage.size(work.skipped) is None:  # the last file to move, so all is done
            storage.remove(self._new_url)
            return
        for folder in self._folders:
            if not storage.on_same_disk(folder.staged, folder.target):
                _move_files(folder.staged, folder.incoming, folder.names(new))
        if has_description:
            storage.move(paths.description, self._old_url)
        storage.write(f"{work.root}/description.json", new.encode())
        storage.move(f"{work.root}/description.json", self._new_url)

        old = Description.read(self._old_url) or Description.read(f"{paths.staging}/old.json")  # as 0.1.0 left it
        for folder in self._folders:
            _exchange(folder, folder.names(old), folder.names(new))
        if old and old.pairs and not new.pairs:
            storage.remove(paths.pairs)
        for source, target in ((work.pairs, paths.pairs), (work.skipped, paths.skipped)):
            if storage.size(source) is not None:
                storage.move(source, target)
        ensure_held(renew=True)
        storage.remove(self._old_url)
        storage.move(self._new_url, paths.description)


def _exchange(folder: _Folder, old: set[str], new: set[str]) -> None:
    """Leaves the `new` files in the target folder, none of the `old`, and all of the user's."""
    if not _replace_whole(folder, old, new):
        _remove_files(folder.target, old - new)
        for source in (folder.incoming, folder.staged):
            _move_files(source, folder.target, new)
        storage.remove_tree(folder.incoming)
    if os.path.isdir(folder.aside) and not os.path.islink(folder.aside):
        _bring_back(folder, set(os.listdir(folder.aside)) - old - new)
        storage.remove_tree(folder.aside)  # now, while the old description still says which files are ours


def _replace_whole(folder: _Folder, old: set[str], new: set[str]) -> bool:
    """Renames the staged folder into place, so that pandas never sees a mixture of old and new parts.

    Gives False where that cannot be done: in an object store, across disks, or beside files of the user's.
    """
    if storage.is_remote(folder.target) or storage.listing(folder.staged).keys() != new:
        return False
    exists = os.path.lexists(folder.target)
    if exists and (os.path.islink(folder.target) or not set(os.listdir(folder.target)) <= old):
        return False
    os.makedirs(storage.parent(folder.target), exist_ok=True)
    try:
        if exists:
            os.replace(folder.target, folder.aside)
        os.replace(folder.staged, folder.target)
    except OSError as error:
        if error.errno not in (errno.EXDEV, errno.EBUSY, errno.ENOTEMPTY):  # EBUSY is a mount point
            raise
        return False
    return True


def _bring_back(folder: _Folder, names: set[str]) -> None:
    """Version 0.1.0 set the user's files aside with ours, and may have been killed before it brought them back."""
    for name in names:
        source, target = f"{folder.aside}/{name}", f"{folder.target}/{name}"
        if os.path.lexists(target):
            raise _in_the_way(target, source)
        shutil.move(source, target)


def _in_the_way(url: str, of: str = "a file of the new dataset") -> UserError:
    return UserError(f"{url} was not written by a build, and is in the way of {of}. Move it, and run this again.")


def _move_files(source: str, target: str, names: set[str]) -> None:
    """Moves those of the named files that are still in `source`."""
    _for_each(lambda name: storage.move(f"{source}/{name}", f"{target}/{name}"), storage.listing(source).keys() & names)


def _remove_files(folder: str, names: set[str]) -> None:
    _for_each(lambda name: storage.remove(f"{folder}/{name}"), names)


def _for_each(action: Callable[[str], None], names: set[str]) -> None:
    ordered = sorted(names)
    for at in range(0, len(ordered), _FILES_AT_ONCE):
        ensure_held()
        storage.each(action, ordered[at : at + _FILES_AT_ONCE])
