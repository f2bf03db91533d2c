"""Mining: the crop build, with the earlier nets proposing the windows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mtcnn_data.building.crops import Scene, crop_job
from mtcnn_data.building.plan import Job
from mtcnn_data.building.run import Built, Options, run
from mtcnn_data.core import geometry
from mtcnn_data.core.errors import BadPhoto, UserError
from mtcnn_data.core.geometry import ANGLE, FACE, FLIPPED, IOU, KIND, LANDMARK, NEGATIVE, PART, POSITIVE
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.io import storage
from mtcnn_data.recipe import Recipe
from mtcnn_data.sources.columns import LANDMARKS, ranges
from mtcnn_data.sources.discover import Sources
from mtcnn_data.windows.overlap import match
from mtcnn_data.windows.sample import MARGIN
from mtcnn_models.core.weights import pick_device
from mtcnn_models.detection.pyramid import Hits, Placed
from mtcnn_models.detection.settings import MineSettings
from mtcnn_models.detection.stages import Stages, regressed, thinned, windows_of
from mtcnn_models.mtcnn.net import CASCADE, Net
from mtcnn_models.mtcnn.settings import NETS, Scoring
from mtcnn_models.registry import MODELS

_COPIES = 4  # jittered copies of each proposal on a face, for faces that have too few
_PROBED_PHOTOS = 12
_NEAR_SUSPECT = 0.1  # IoU


@dataclass
class Miner:
    """A proposer for the crop build. It carries its nets, so a cluster's workers need no weight files."""

    nets: Sequence[Net]
    settings: MineSettings
    device: str | None

    @cached_property
    def stages(self) -> Stages:
        raw = [Scoring(threshold, small=0) for threshold in self.settings.thresholds]
        return Stages(self.nets, raw, pick_device(self.device))

    def __call__(self, scene: Scene, sizes: Sequence[int]) -> list[np.ndarray]:
        proposals = self.proposals(*self._scan(scene.picture, self._smallest(scene)), max(sizes))
        return [self._choose(scene, *proposals[size], np.random.default_rng([scene.seed, size])) for size in sizes]

    def _smallest(self, scene: Scene) -> float:
        """Where only labelled faces matter, the fine levels of the pyramid are not worth their time."""
        if scene.role != "landmarks":
            return self.settings.smallest
        return max(self.settings.smallest, 0.6 * geometry.sides(scene.faces[scene.quotas[:, 0]]).min())

    def _scan(self, picture: LazyImage, smallest: float) -> tuple[Sequence[Placed], Hits]:
        pictures = self.stages.place([picture.decode_whole()])
        return pictures, self.stages.scan(pictures, [smallest], self.settings.factor)[0]

    def proposals(self, pictures: Sequence[Placed], hits: Hits, last: int) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """The windows and scores that reach the net of each size, up to `last`."""
        hits = thinned(hits)
        found = {24: regressed(hits)}
        if last == 48:
            found[48] = self.stages.refine(1, pictures, [found[24]])[0]
        squared = {size: (geometry.squares(faces.boxes), faces.scores) for size, faces in found.items()}
        return squared | {12: (windows_of(hits).astype(np.float32).astype(np.float64), hits.scores)}

    def _choose(self, scene: Scene, windows: np.ndarray, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        s = self.settings
        windows[:, FACE], windows[:, IOU] = match(windows, scene.faces)
        clear = windows[:, IOU] < s.negative_iou - MARGIN
        if scene.role == "partial":
            clear &= ~self._may_be_faces(scene, windows, scores)
        # A race that high scores tend to win: hard negatives first, but not only those.
        race = (rng.exponential(size=len(scores)) / (scores + 1e-6))[clear]
        negatives = windows[clear][race.argsort()[: scene.quotas[:, 1 + NEGATIVE].sum()]]
        negatives[:, FACE] = -1
        chosen = [negatives, *self._on_faces(scene, windows[windows[:, IOU] >= s.negative_iou], rng)]
        return np.concatenate(chosen)

    def _may_be_faces(self, scene: Scene, windows: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Windows near one that the nets like almost as well as the labelled faces."""
        labelled = scores[windows[:, IOU] >= self.settings.part_iou]
        centres, near = geometry.centres(windows)[:, None], scene.faces[None]
        within = np.all((centres > near[..., :2]) & (centres < near[..., 2:4]), axis=2).any(axis=1)
        suspects = (scores >= self.settings.suspect * (labelled.max() if len(labelled) else 1)) & ~within
        return match(windows, windows[suspects])[1] > _NEAR_SUSPECT

    def _on_faces(self, scene: Scene, proposed: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        s, quotas = self.settings, np.zeros((len(scene.faces) + 1, 4), np.int64)
        quotas[scene.quotas[:, 0]] = scene.quotas[:, 1:]
        proposed = rng.permutation(proposed[quotas[proposed[:, FACE].astype(np.int64), 1:].any(axis=1)])
        copies = np.tile(proposed, (_COPIES if s.jitter else 0, 1))
        side, noise = geometry.sides(copies)[:, :1], s.jitter * rng.uniform(-1, 1, (len(copies), 3))
        copies = geometry.windows_at(geometry.centres(copies) + side * noise[:, :2], side[:, 0] * (1 + noise[:, 2]))
        windows = np.concatenate([proposed, geometry.squares(copies)])
        windows[:, FACE], windows[:, IOU] = face, iou = match(windows, scene.faces)
        windows[:, FLIPPED] = (rng.random(len(windows)) < 0.5) & s.mirror
        turned = windows.copy()
        turned[:, ANGLE] = np.float32(s.rotation * rng.uniform(-1, 1, len(iou)) * (rng.random(len(iou)) < 0.5)) + 0.0
        shown = geometry.inside(geometry.encode_points(scene.faces[face, LANDMARKS].reshape(-1, 5, 2), turned))
        on_face = iou > s.part_iou + MARGIN
        kinds = {
            POSITIVE: (windows, iou > s.positive_iou + MARGIN),
            PART: (windows, on_face & (iou < s.positive_iou - MARGIN)),
            LANDMARK: (turned, on_face & shown),
        }
        chosen = []
        for kind, (candidates, fits) in kinds.items():
            rows = np.flatnonzero(fits)
            rows = rows[face[rows].argsort(kind="stable")]
            count = np.bincount(face[rows], minlength=1)
            chosen.append(candidates[rows[ranges(0 * count, count) < quotas[face[rows], kind]]])
            chosen[-1][:, KIND] = kind
        return chosen

    def probe(self, job: Job) -> None:
        """Tries a few photos first, so that a broken net is named at once."""
        photos = job.work.photos(np.unique(np.linspace(0, len(job.work.rows) - 1, _PROBED_PHOTOS).astype(int)))
        accepted = cells = 0
        reached = dict.fromkeys(self.settings.size, 0)
        for open_picture in photos.pictures():
            try:
                picture = open_picture()
                placed, hits = self._scan(picture, max(self.settings.smallest, max(picture.width, picture.height) / 40))
            except BadPhoto:
                continue
            found = self.proposals(placed, hits, max(reached))
            accepted, cells = accepted + len(hits.scores), cells + hits.cells
            reached = {size: count + len(found[size][1]) for size, count in reached.items()}
        cure = "Train it longer, on crops that include negatives and positives, or change [mine] thresholds."
        if accepted > 0.9 * cells:
            raise UserError(f"P-Net says yes to {accepted / cells:.0%} of all windows, so it cannot mine. {cure}")
        if cells and not all(reached.values()):
            raise UserError(f"{'R-Net' if accepted else 'P-Net'} says no to every window, so it cannot mine. {cure}")


def mine_with(
    sources: Sources, settings: MineSettings, weights: storage.Location | None, device: str | None, options: Options
) -> list[Built]:
    if not settings.size or not set(settings.size) <= NETS.keys():
        raise UserError("Say which net to mine for: --size 24 for R-Net, 48 for O-Net, or 12 for P-Net itself.")
    nets = [kind.load(weights) for kind in CASCADE[: 2 if 48 in settings.size else 1]]
    miner = Miner(nets, settings, device)
    job = crop_job(sources, settings, miner)
    for size in settings.size:
        job.recipe[size] = {"weights": [net.digest() for net in nets[: 2 if size == 48 else 1]]}
    # A photo's whole cost goes on its last unit, so that no photo is split and scanned twice.
    work, spent = job.work, np.cumsum(job.work.cost)
    last = np.flatnonzero(np.diff(work.owner, append=-1))
    work.cost[:] = 0
    work.cost[last] = np.diff(spent[last], prepend=0)
    if job.counts and not options.dry_run:
        Miner(nets, settings, device).probe(job)
    return run(job, options)


def mine(
    sources: Sources = None,
    *,
    weights: storage.Location | None = None,
    recipe: storage.Location | None = None,
    device: str | None = None,
    **keywords: Any,
) -> list[Built]:
    """`mtcnn-models mine` from Python. The keywords are its flags and the keys of a recipe's `[mine]` table."""
    options, file = Options.take(keywords), Recipe(recipe, MODELS)
    size = np.max(keywords.get("size") or 0)
    settings = file.settings(MineSettings, file.table("mine", NETS.get(size, "rnet")), keywords)
    return mine_with(sources, settings, weights, device, options)
