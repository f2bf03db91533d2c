"""Mining: the crop build, with the earlier nets proposing the windows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from mtcnn_data.building.build import plan_build, run_build
from mtcnn_data.building.options import Built, Options
from mtcnn_data.building.plan import Plan
from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_data.recipe import Recipe
from mtcnn_data.records.crops.kind import Crops
from mtcnn_data.records.crops.writer import CropRequest
from mtcnn_data.sources.discover import Sources
from mtcnn_models.core.weights import Model
from mtcnn_models.detection.gpus import limit_workers
from mtcnn_models.detection.loading import PYRAMID, weights_folder
from mtcnn_models.detection.miner import Miner
from mtcnn_models.detection.settings import MineSettings
from mtcnn_models.detection.threads import call_on_one_core
from mtcnn_models.mtcnn.net import CASCADE, ONet, PNet
from mtcnn_models.mtcnn.settings import NETS
from mtcnn_models.proposal.net import ProposalNet
from mtcnn_models.registry import MODELS

_PROBED_PHOTOS = 12
_NETS_NEEDED = {12: 1, 24: 1, 48: 2}  # by size: P-Net proposes for itself and for R-Net; R-Net joins it for O-Net


class MinedCrops(Crops):
    """Crops whose windows the nets propose."""

    keeps_photos_whole = True  # so that none is scanned twice

    def __init__(self, settings: MineSettings, nets: Sequence[Model], device: str | None) -> None:
        super().__init__(settings)
        self.miner = Miner(nets, settings, device)
        self.device = device
        self._digests = [net.digest() for net in nets]

    @classmethod
    def by(cls, weights: storage.Location | None, settings: MineSettings, device: str | None) -> Self:
        """The crops that the nets in a folder propose. None is the bundled classic nets."""
        return cls(settings, call_on_one_core(lambda: _load_proposing_nets(weights, settings.size)), device)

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
        weights: A folder with the nets that propose, or None for the bundled classic ones.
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
            kind = MinedCrops.by(weights, replace(settings, size=alike), device)
            results = run_mining(plan_build(kind, sources, options), options)
            built.update(zip(alike, results, strict=True))
    return [built[size] for size in by_size]


def run_mining(plan: Plan, options: Options) -> list[Built]:
    """`run_build` for a plan of `MinedCrops`, once its nets have been tried on a few photos."""
    kind = plan.kind
    assert isinstance(kind, MinedCrops)
    if not options.dry_run:
        spread_out = np.unique(np.linspace(0, len(plan.rows) - 1, _PROBED_PHOTOS).astype(int))
        kind.miner.proposer.probe(plan.photos(spread_out).pictures())
    return run_build(plan, limit_workers(options, kind.device))


def _load_proposing_nets(weights: storage.Location | None, sizes: Sequence[int]) -> Sequence[Model]:
    folder = weights_folder(weights or PYRAMID)
    if ProposalNet.file_in(folder) and set(sizes) == {ONet.size}:
        return [ProposalNet.load(folder)]
    if ProposalNet.file_in(folder) and not PNet.file_in(folder):
        raise UserError(f"{weights} holds a single-pass proposal net, which mines for O-Net alone. Give --size 48.")
    return [kind.load(folder) for kind in CASCADE[: max(_NETS_NEEDED[size] for size in sizes)]]


def _settings_by_size(recipe: Recipe, flags: dict[str, Any]) -> dict[int, MineSettings]:
    """Each wanted size's settings, from its own net's table. Their `size` is empty, so that they can be compared."""
    tables = {size: recipe.table("mine", net) for size, net in NETS.items()}

    def sizes_wanted_by(table: dict[str, Any]) -> tuple[int, ...]:
        return recipe.settings(MineSettings, {"size": table.get("size", ())}, {"size": flags.get("size")}).size

    sizes = [size for table in tables.values() for size in sizes_wanted_by(table)]
    if not sizes or not set(sizes) <= NETS.keys():
        raise UserError("Say which net to mine for: --size 24 for R-Net, 48 for O-Net, or 12 for P-Net itself.")
    return {size: replace(recipe.settings(MineSettings, tables[size], flags), size=()) for size in sizes}
