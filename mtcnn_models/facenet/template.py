"""Which template stored faces were aligned to. A net must be given faces that are cut as those it learnt from."""

from collections.abc import Sequence

from mtcnn_data.core.errors import UserError
from mtcnn_data.images.align import DEFAULT_TEMPLATE, TemplateName
from mtcnn_data.store.dataset import StoredDataset


def template_of(datasets: Sequence[StoredDataset]) -> TemplateName:
    """The one template of some face datasets. A dataset that names none has our own."""
    templates = [dataset.description.recipe.get("template") or DEFAULT_TEMPLATE for dataset in datasets]
    if len(set(templates)) > 1:
        named = ", ".join(f"{one.paths.name} ({name})" for one, name in zip(datasets, templates, strict=True))
        raise UserError(f"These datasets are aligned to different templates: {named}. Build them with one --template.")
    return templates[0]
