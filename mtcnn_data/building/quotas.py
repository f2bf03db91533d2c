"""Which faces give crops, and how many of each kind."""

from collections.abc import Sequence

import numpy as np

from mtcnn_data import geometry, limits
from mtcnn_data.errors import UserError, log
from mtcnn_data.settings import CropSettings, plain_key
from mtcnn_data.sources.photo import Skip
from mtcnn_data.sources.source import BOX, LANDMARKS, Source, ranges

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
        log.info(
            "%s: %s photos; %s (role: %s).", source.name, f"{len(source.photos):,}", _ROLES[source.role], source.role
        )


def quotas(source: Source, settings: CropSettings) -> tuple[np.ndarray, np.ndarray, list[Skip]]:
    """Rows of (face, count of each kind), the photo of each, and what is left out. Face -1 is none."""
    photos = source.photos
    owner, index = np.repeat(np.arange(len(photos)), photos.count), ranges(0 * photos.count, photos.count)
    sane = (np.abs(photos.faces[:, BOX]) <= limits.COORDINATE).all(axis=1)
    photos.faces[~sane, BOX] = 0
    marked = (np.abs(photos.faces[:, LANDMARKS]) <= limits.COORDINATE).all(axis=1)
    photos.faces[~marked, LANDMARKS] = np.nan

    sides, boxed = geometry.sides(photos.faces), source.role != "landmarks"
    reason = np.full(len(owner), "", object)
    reason[~(marked | boxed)] = "no landmarks"
    reason[sides.min(axis=1) < settings.min_face] = "face too small"
    reason[list(source.flaws)] = list(source.flaws.values())
    reason[sides.min(axis=1) <= 0] = "empty box"
    reason[~sane] = "box out of range"
    skipped = [
        Skip(source.name, photos.image[owner[at]], int(index[at]), reason[at], "{:g}x{:g}".format(*sides[at]))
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
        skipped += [Skip(source.name, image, -1, "no landmarks") for image in photos.image[empty]]
    background = np.tile([-1, boxed * settings.background, 0, 0, 0], (len(photos), 1))
    background[empty, 1] += boxed * settings.negatives
    units = np.concatenate([np.column_stack([index[usable], counts]), background])
    wanted = units[:, 1:].any(axis=1)
    return units[wanted], np.concatenate([owner[usable], np.arange(len(photos))])[wanted], skipped
