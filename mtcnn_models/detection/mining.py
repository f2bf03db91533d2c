"""Mining: the crop build, with the earlier nets proposing the windows."""

from dataclasses import replace
from typing import Any

import numpy as np

from mtcnn_data.building.build import Built, Options, run
from mtcnn_data.building.plan import Job
from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_data.recipe import Recipe
from mtcnn_data.records.crops.kind import crop_job
from mtcnn_data.sources.discover import Sources
from mtcnn_models.detection.gpus import limit_workers
from mtcnn_models.detection.miner import Miner
from mtcnn_models.detection.settings import MineSettings
from mtcnn_models.detection.threads import call_on_one_core
from mtcnn_models.mtcnn.net import CASCADE
from mtcnn_models.mtcnn.settings import NETS
from mtcnn_models.registry import MODELS

_PROBED_PHOTOS = 12
_NETS_NEEDED = {12: 1, 24: 1, 48: 2}  # by size: P-Net proposes for itself and for R-Net; R-Net joins it for O-Net


def mine(
    sources: Sources = None,
    *,
    weights: storage.Location | None = None,
    recipe: storage.Location | None = None,
    device: str | None = None,
    **keywords: Any,
) -> list[Built]:
    """`mtcnn-models mine` from Python.

    Args:
        sources: Dataset folders or annotation files, or None for ./data.
        weights: A folder with the nets that propose, or None for the bundled ones.
        recipe: A TOML file. Each size reads its `[mine]` table, and over it that of its own net, such as `[mine.rnet]`.
        device: A torch device's name, or None for the GPUs where there are any.
        **keywords: The command's flags (`size=24` or `size=[24, 48]`, `out`, `workers`, ...) and any key of `[mine]`.

    Returns:
        A result for each size, in the order given.
    """
    options = Options.take(keywords)
    by_size = _settings_by_size(Recipe(recipe, MODELS), keywords)
    built: dict[int, Built] = {}
    for size, settings in by_size.items():
        if size not in built:
            # Sizes with the same settings share one pass over the photos.
            alike = tuple(other for other in by_size if by_size[other] == settings)
            results = mine_with(sources, replace(settings, size=alike), weights, device, options)
            built.update(zip(alike, results, strict=True))
    return [built[size] for size in by_size]


def mine_with(
    sources: Sources, settings: MineSettings, weights: storage.Location | None, device: str | None, options: Options
) -> list[Built]:
    """`mine`, with settings that are already made. All of `settings.size` come from one pass over the photos."""
    needed = max(_NETS_NEEDED[size] for size in settings.size)
    nets = call_on_one_core(lambda: [kind.load(weights) for kind in CASCADE[:needed]])
    miner = Miner(nets, settings, device)
    job = crop_job(sources, settings, miner)
    for size in settings.size:
        job.recipe[size] = {"weights": [net.digest() for net in nets[: _NETS_NEEDED[size]]]}
    _keep_photos_whole(job)
    if job.counts and not options.dry_run:
        spread_out = np.unique(np.linspace(0, len(job.work.rows) - 1, _PROBED_PHOTOS).astype(int))
        miner.probe(job.work.photos(spread_out).pictures())
    return run(job, limit_workers(options, device))


def _settings_by_size(recipe: Recipe, flags: dict[str, Any]) -> dict[int, MineSettings]:
    """Each wanted size's settings, from its own net's table. Their `size` is empty, so that they can be compared."""
    tables = {size: recipe.table("mine", net) for size, net in NETS.items()}

    def sizes_wanted_by(table: dict[str, Any]) -> tuple[int, ...]:
        return recipe.settings(MineSettings, {"size": table.get("size", ())}, {"size": flags.get("size")}).size

    sizes = [size for table in tables.values() for size in sizes_wanted_by(table)]
    if not sizes or not set(sizes) <= NETS.keys():
        raise UserError("Say which net to mine for: --size 24 for R-Net, 48 for O-Net, or 12 for P-Net itself.")
    return {size: replace(recipe.settings(MineSettings, tables[size], flags), size=()) for size in sizes}


def _keep_photos_whole(job: Job) -> None:
    """Keeps each photo within one task, so that none is scanned twice.

    Tasks are cut where the running cost passes their budget, so all of a photo's cost is moved to its last face.
    """
    work = job.work
    running_cost = np.cumsum(work.cost)
    last_of_photo = np.flatnonzero(np.diff(work.owner, append=-1))
    work.cost[:] = 0
    work.cost[last_of_photo] = np.diff(running_cost[last_of_photo], prepend=0)
