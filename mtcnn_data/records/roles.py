"""Which sources a detector learns its boxes from."""

from collections.abc import Mapping, Sequence

from mtcnn_data.core.errors import UserError
from mtcnn_data.recipe import plain_key
from mtcnn_data.sources.source import Source


def assign_roles(sources: Sequence[Source], chosen: Mapping[str, str]) -> None:
    """Sets each source's role.

    The public sets draw their boxes by different conventions. So beside a fully labelled source, CelebA gives only
    landmarks, unless the user has `chosen` otherwise.
    """
    chosen = {plain_key(name): role for name, role in chosen.items()}
    if unknown := chosen.keys() - {plain_key(source.name) for source in sources}:
        names = ", ".join(source.name for source in sources)
        raise UserError(f"A role is set for `{min(unknown)}`, but the sources are: {names}.")
    has_complete = any(chosen.get(plain_key(source.name), source.role) == "complete" for source in sources)
    for source in sources:
        is_celeba = source.name.partition("-")[0] == "celeba"
        source.role = chosen.get(plain_key(source.name), "landmarks" if has_complete and is_celeba else source.role)
