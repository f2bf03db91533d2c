"""Which faces give crops, and how many of each kind."""

from collections.abc import Sequence

import numpy as np

from mtcnn_data.core import geometry
from mtcnn_data.core.errors import UserError, log
from mtcnn_data.recipe import plain_key
from mtcnn_data.settings import CropSettings
from mtcnn_data.sources.columns import LANDMARKS, AnnotatedPhotos, ranges
from mtcnn_data.sources.photo import Skip
from mtcnn_data.sources.source import Source
from mtcnn_data.sources.usable import reasons_left_out

_ROLES = {
    "complete": "every face is labelled, so it gives all kinds",
    "partial": "partly labelled; it gives all kinds",
    "landmarks": "it gives landmark crops only",
}


def assign_roles(sources: Sequence[Source], chosen: dict[str, str]) -> None:
    """Box conventions disagree, so a fully labelled source takes over CelebA's boxes."""
    chosen = {plain_key(name): role for name, role in chosen.items()}
    if unknown := chosen.keys() - {plain_key(source.name) for source in sources}:
        names = ", ".join(source.name for source in sources)
        raise UserError(f"A role is set for `{min(unknown)}`, but the sources are: {names}.")
    has_complete = any(chosen.get(plain_key(source.name), source.role) == "complete" for source in sources)
    for source in sources:
        yields = has_complete and source.name.partition("-")[0] == "celeba"
        source.role = chosen.get(plain_key(source.name), "landmarks" if yields else source.role)
        log.info("%s; %s (role: %s).", source, _ROLES[source.role], source.role)


def quotas(photos: AnnotatedPhotos, settings: CropSettings) -> tuple[np.ndarray, np.ndarray, list[Skip]]:
    """Rows of (face, count of each kind), the photo of each, and what is left out. Face -1 is none.

    The photos are of one source, and the rows follow their order.
    """
    owner, index = np.repeat(np.arange(len(photos)), photos.count), ranges(0 * photos.count, photos.count)
    marked = np.isfinite(photos.faces[:, LANDMARKS.start])
    sides, boxed = geometry.sides(photos.faces), photos.origin(0).role != "landmarks"
    reason = reasons_left_out(photos.faces, settings.min_face, needs_landmarks=not boxed)
    skipped = [
        photos.skip(owner[at], reason[at], "{:g}x{:g}".format(*sides[at]), index[at])
        for at in np.flatnonzero(reason != "")
    ]

    usable = np.flatnonzero(reason == "")
    counts = np.zeros((len(usable), 4), np.int64)
    counts[:, :3] = boxed * np.array([settings.negatives, settings.positives, settings.parts])
    counts[:, 3] = marked[usable] * settings.landmarks
    # The faces of a crowd share the counts of `crowd` faces.
    crowd = np.bincount(owner[usable], minlength=len(photos))
    rank, among = ranges(0 * crowd, crowd)[:, None], crowd[owner[usable], None]
    shared = counts * np.minimum(among, settings.crowd)
    counts = shared * (rank + 1) // among - shared * rank // among

    empty = np.flatnonzero(photos.count == 0)
    if not boxed:
        skipped += [photos.skip(row, "no landmarks") for row in empty.tolist()]
    background = np.tile([-1, boxed * settings.background, 0, 0, 0], (len(photos), 1))
    background[empty, 1] += boxed * settings.negatives
    units = np.concatenate([np.column_stack([index[usable], counts]), background])
    owner, wanted = np.concatenate([owner[usable], np.arange(len(photos))]), np.flatnonzero(units[:, 1:].any(axis=1))
    wanted = wanted[owner[wanted].argsort(kind="stable")]
    return units[wanted], owner[wanted], skipped
