"""Mining: the crop build, with the earlier nets proposing the windows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mtcnn_data.building.build import plan_build, run_build
from mtcnn_data.building.options import Built, Options
from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_data.recipe import Recipe
from mtcnn_data.records.crops.kind import Crops
from mtcnn_data.records.crops.writer import CropRequest
from mtcnn_data.sources.discover import Sources
from mtcnn_models.detection.gpus import limit_workers
from mtcnn_models.detection.miner import Miner
from mtcnn_models.detection.settings import MineSettings, weights_folder
from mtcnn_models.detection.threads import call_on_one_core
from mtcnn_models.mtcnn.net import CASCADE, Net
from mtcnn_models.mtcnn.settings import NETS
from mtcnn_models.registry import MODELS

_PROBED_PHOTOS = 12
_NETS_NEEDED = {12: 1, 24: 1, 48: 2}  # by size: P-Net proposes for itself and for R-Net; R-Net joins it for O-Net


class MinedCrops(Crops):
    """Crops whose windows the nets propose."""

    keeps_photos_whole = True  # so that none is scanned twice

    def __init__(self, settings: MineSettings, nets: Sequence[Net], device: str | None) -> None:
        super().__init__(settings)
        self.miner = Miner(nets, settings, device)
        self._digests = [net.digest() for net in nets]

    def further_recipe(self, size: int) -> dict[str, Any]:
        """The digests of the nets that propose for this size."""
        return {"weights": self._digests[: _NETS_NEEDED[size]]}

    def propose(self, request: CropRequest, sizes: Sequence[int]) -> list[np.ndarray]:
        """Labelled windows for each size, from those that reach its net."""
        return self.miner(request, sizes)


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
    folder = weights_folder(weights)
    nets = call_on_one_core(lambda: [kind.load(folder) for kind in CASCADE[:needed]])
    kind = MinedCrops(settings, nets, device)
    options = limit_workers(options, device)
    plan = plan_build(kind, sources, options)
    if not options.dry_run:
        spread_out = np.unique(np.linspace(0, len(plan.rows) - 1, _PROBED_PHOTOS).astype(int))
        kind.miner.probe(plan.photos(spread_out).pictures())
    return run_build(plan, options)


def _settings_by_size(recipe: Recipe, flags: dict[str, Any]) -> dict[int, MineSettings]:
    """Each wanted size's settings, from its own net's table. Their `size` is empty, so that they can be compared."""
    tables = {size: recipe.table("mine", net) for size, net in NETS.items()}

    def sizes_wanted_by(table: dict[str, Any]) -> tuple[int, ...]:
        return recipe.settings(MineSettings, {"size": table.get("size", ())}, {"size": flags.get("size")}).size

    sizes = [size for table in tables.values() for size in sizes_wanted_by(table)]
    if not sizes or not set(sizes) <= NETS.keys():
        raise UserError("Say which net to mine for: --size 24 for R-Net, 48 for O-Net, or 12 for P-Net itself.")
    return {size: replace(recipe.settings(MineSettings, tables[size], flags), size=()) for size in sizes}
