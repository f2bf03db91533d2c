"""The stages that a cascade is made of. Each resumes, and can say beforehand what it will take."""

import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import joblib

from mtcnn_data.building.build import plan_build, run_build
from mtcnn_data.building.options import Built, Options
from mtcnn_data.building.plan import Plan, make_plan
from mtcnn_data.records.crops.kind import Crops
from mtcnn_data.records.crops.settings import CropSettings
from mtcnn_data.records.kind import RecordKind
from mtcnn_data.records.photos.kind import Photos
from mtcnn_data.records.photos.settings import PhotoSettings
from mtcnn_data.sources.discover import Sources
from mtcnn_data.sources.source import Source
from mtcnn_models.detection.loading import PYRAMID, weights_folder
from mtcnn_models.detection.mining import MinedCrops, run_mining
from mtcnn_models.detection.settings import MineSettings
from mtcnn_models.mtcnn.settings import NETS
from mtcnn_models.training.run import fit
from mtcnn_models.training.settings import TrainSettings
from mtcnn_models.training.timing import time_training

SAMPLED_PHOTOS = 24  # of each source, which a dry run builds into a temporary folder to time the work


class Estimate(NamedTuple):
    """What a stage will take."""

    seconds: float
    bytes: int


@dataclass
class Job:
    """What the stages of one run share.

    Attributes:
        options: Of the builds. For a dry run, `out` is a temporary folder.
        manifests: By net, the datasets that have been built for it so far.
        rows: By net, how many train rows those have. In a dry run, they are those that the real run would have.
        relabelled: The sources with labels added, which then take the place of `sources`.
    """

    sources: Sources
    options: Options
    device: str | None
    manifests: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    rows: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    relabelled: Sequence[Source] = ()

    @property
    def models(self) -> str:
        """The folder of the finished weights."""
        return f"{self.options.out}/models"

    def plan(self, kind: RecordKind) -> Plan:
        """A build of the job's photos."""
        return make_plan(kind, self.relabelled) if self.relabelled else plan_build(kind, self.sources, self.options)


class Stage(ABC):
    """One step of a cascade.

    Attributes:
        title: What it does, as in "training pnet".
        passes: Its time, apart from training, as a multiple of one pass of the detector over the photos.
        result: Of the last stage, what scores.json holds.
    """

    title: str
    passes = 0.0
    result: dict[str, Any]

    @abstractmethod
    def run(self, job: Job) -> None:
        """Does the work, or what an earlier run has left of it."""

    @abstractmethod
    def estimate(self, job: Job) -> Estimate:
        """Times the work on a sample. The stages before this one have been estimated with the same job."""


class Building(Stage):
    """Builds crops for the classic nets, or whole photos for the proposal net."""

    def __init__(self, settings: CropSettings | PhotoSettings) -> None:
        self.settings = settings
        self.title = f"building {', '.join(f'{settings.name}-{size}' for size in settings.size)}"

    def run(self, job: Job) -> None:
        """Builds the datasets, and notes them for their nets."""
        for built in self._build(job.plan(self._kind(self.settings, job)), job.options):
            job.manifests[_net_of(built)].append(built.manifest)

    def estimate(self, job: Job) -> Estimate:
        """Builds a few photos in one process, and takes it that the workers share the rest evenly."""
        dry = replace(job.options, dry_run=True)
        whole = plan_build(self._kind(self.settings, job, sample=True), job.sources, dry)
        planned = run_build(whole, dry)
        limit = min(self.settings.limit or SAMPLED_PHOTOS, SAMPLED_PHOTOS)
        sample = job.plan(self._kind(replace(self.settings, limit=limit), job, sample=True))
        in_process = replace(job.options, workers=1, overwrite=True)
        self._build(sample, in_process)  # loads the compiled kernels
        started = time.perf_counter()
        sampled = self._build(sample, replace(in_process, out=f"{in_process.out}/timed"))
        seconds = (time.perf_counter() - started) * len(whole.rows) / len(sample.rows)
        for built, plan in zip(sampled, planned, strict=True):
            job.manifests[_net_of(built)].append(built.manifest)
            job.rows[_net_of(built)] += sum(count.rows for count in plan.description.counts if count.split == "train")
        workers = min(job.options.workers or joblib.cpu_count(), joblib.cpu_count())
        return Estimate(seconds / workers, sum(plan.description.bytes for plan in planned))

    def _kind(self, settings: CropSettings | PhotoSettings, job: Job, sample: bool = False) -> RecordKind:
        return Crops(settings) if isinstance(settings, CropSettings) else Photos(settings)

    def _build(self, plan: Plan, options: Options) -> list[Built]:
        return run_build(plan, options)


class Mining(Building):
    """Builds crops from the windows that the nets in the folder `weights` propose."""

    passes = 1.5

    def __init__(self, settings: MineSettings, weights: str, single_pass: bool = False) -> None:
        super().__init__(settings)
        self.title = f"mining for {', '.join(NETS[size] for size in settings.size)}"
        self.weights = weights
        self.stand_in = weights_folder(None if single_pass else PYRAMID)  # for a dry run, which has trained nothing

    def _kind(self, settings: CropSettings | PhotoSettings, job: Job, sample: bool = False) -> RecordKind:
        assert isinstance(settings, MineSettings)
        return MinedCrops.by(self.stand_in if sample else self.weights, settings, job.device)

    def _build(self, plan: Plan, options: Options) -> list[Built]:
        return run_mining(plan, options)


class Training(Stage):
    """Trains one net on all that has been built for it, into a folder."""

    def __init__(self, net: str, settings: TrainSettings, folder: str) -> None:
        self.title = f"training {net}"
        self.net = net
        self.settings = settings
        self.folder = folder

    def run(self, job: Job) -> None:
        """Trains, or resumes."""
        fit(self.net, job.manifests[self.net], self.folder, self.settings, job.device, job.options.overwrite)

    def estimate(self, job: Job) -> Estimate:
        """Times a few steps on the sampled datasets."""
        timing = time_training(self.net, job.manifests[self.net], self.settings, job.device, job.rows[self.net])
        return Estimate(timing.seconds, timing.bytes)


def _net_of(built: Built) -> str:
    return "proposal" if built.description.content == Photos.name else NETS[built.description.size]
