"""From photos to a trained, scored detector. Each step resumes, so the same command goes on after a kill."""

import json
from dataclasses import asdict, dataclass, fields, replace
from typing import Annotated, Any

from msgspec import Meta

from mtcnn_data.building.build import plan_build, run_build
from mtcnn_data.building.options import Options
from mtcnn_data.core.errors import UserError, log
from mtcnn_data.io import storage
from mtcnn_data.recipe import Recipe
from mtcnn_data.records.crops.kind import Crops
from mtcnn_data.records.crops.settings import CropSettings
from mtcnn_data.settings import LabelSettings
from mtcnn_data.sources.discover import Sources
from mtcnn_models.core.devices import pick_device
from mtcnn_models.detection.mining import mine_with
from mtcnn_models.detection.settings import MineSettings
from mtcnn_models.evaluation.detection import Scores
from mtcnn_models.evaluation.detector import DetectorEvaluation
from mtcnn_models.mtcnn.settings import NETS, NetSettings
from mtcnn_models.registry import MODELS
from mtcnn_models.training.run import fit, local_folder
from mtcnn_models.training.settings import Positive

_SCORED_PHOTOS = 4000  # of each source, at most
_LABEL_KEYS = tuple(field.name for field in fields(LabelSettings))
_SHARED_WITH_MINING = (*_LABEL_KEYS, "roles", "val_share", "limit")  # so that both read the same labels and splits


@dataclass(frozen=True)
class CascadeSettings:
    """The keys of a recipe's `[cascade]` table."""

    pnet_rounds: Annotated[int, Meta(ge=0, le=9)] = 1  # rounds in which P-Net mines for itself
    first_steps: Positive | None = None  # the length of those rounds' training; None is P-Net's own


def train_cascade(
    sources: Sources = None,
    out: storage.Location = ".",
    *,
    recipe: storage.Location | None = None,
    workers: int | None = None,
    device: str | None = None,
    overwrite: bool = False,
    arch: str | None = None,
    seed: int | None = None,
    **labels: Any,
) -> dict[str, Scores]:
    """`mtcnn-models cascade` from Python.

    Args:
        sources: Dataset folders or annotation files. None is ./data.
        out: A local folder for the datasets. The weights and scores.json go to its `models` folder.
        recipe: A TOML file with any of the tables `[cascade]`, `[build]`, `[mine]` and `[train]`.
        workers: Processes for building and mining. None is one a core.
        device: "cpu", "cuda" or "cuda:N". None is CUDA where there is one.
        overwrite: Replace what is in `out`, where it would otherwise be kept or refused.
        arch: The nets' layout. This and the arguments below beat the recipe in every step.
        seed: Decides the windows, the initial weights and the order.
        **labels: How to read the labels: `classes`, `boxes`, `sizes` and `splits`, as for `build`.

    Returns:
        By source, the scores on photos that were not trained on.
    """
    # Every setting is checked before the first step, which may be hours before the last.
    file = Recipe(recipe, MODELS)
    build_flags = asdict(file.settings(LabelSettings, {}, labels)) | {"seed": seed}
    cascade = file.settings(CascadeSettings, file.table("cascade"), {})
    crops = file.settings(CropSettings, file.table("build", loose=False), build_flags | {"size": list(NETS)})
    shared = {key: getattr(crops, key) for key in _SHARED_WITH_MINING}
    mining: dict[str, MineSettings] = {}
    training: dict[str, NetSettings] = {}
    for size, net in NETS.items():
        table = shared | file.table("mine", net, loose=False)
        mining[net] = file.settings(MineSettings, table, build_flags | {"size": size})
        training[net] = file.settings(NetSettings, file.table("train", net, loose=False), {"arch": arch, "seed": seed})
    pick_device(device)
    root = local_folder(out).as_posix()
    models = f"{root}/models"
    options = Options(root, workers, overwrite=overwrite)

    plan = plan_build(Crops(crops), sources, options)
    if not {"negative", "positive"} <= {count.kind for count in plan.totals}:
        raise UserError("These sources give landmark crops only. Add CelebA, WIDER FACE or boxes of your own.")
    manifests = {NETS[built.description.size]: [built.manifest] for built in run_build(plan, options)}

    def train(net: str, settings: NetSettings, folder: str) -> None:
        log.info("Training %s.", net)
        fit(net, manifests[net], folder, settings, device, overwrite)

    def mine(net: str, settings: MineSettings, weights: str) -> None:
        log.info("Mining for %s.", net)
        (mined,) = mine_with(sources, settings, weights, device, options)
        manifests[net].append(mined.manifest)

    for number in range(1, cascade.pnet_rounds + 1):
        early = f"{models}/round-{number}"
        train("pnet", replace(training["pnet"], steps=cascade.first_steps or training["pnet"].steps), early)
        mine("pnet", replace(mining["pnet"], name=f"{mining['pnet'].name}{number}"), early)
    train("pnet", training["pnet"], models)
    for net in ("rnet", "onet"):
        mine(net, mining[net], models)
        train(net, training[net], models)

    log.info("Scoring on photos that were not trained on.")
    evaluation = DetectorEvaluation(models, limit=_SCORED_PHOTOS, device=device)
    if not evaluation.detector.has_landmarks:
        log.warning("O-Net learnt no landmarks, so this detector gives boxes alone.")
    by_source = {source.name: scores for source in plan.sources if (scores := evaluation.summary(source))}
    storage.write(f"{models}/scores.json", json.dumps(by_source, indent=1).encode())
    return by_source
