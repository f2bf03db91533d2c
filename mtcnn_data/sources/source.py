"""From SOURCE arguments to settled sources: recognise the datasets, parse their labels, and settle those."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from mtcnn_data.core.errors import UserError
from mtcnn_data.settings import LabelSettings
from mtcnn_data.sources.discover import Found, Search, Sources
from mtcnn_data.sources.format import Dataset, Need
from mtcnn_data.sources.settle.classes import check_chosen
from mtcnn_data.sources.settle.draft import Draft, Parsed
from mtcnn_data.sources.settle.faces import class_counts
from mtcnn_data.sources.settled import Source
from mtcnn_data.sources.settled import check_bad_photos as check_bad_photos
from mtcnn_data.sources.survey import Survey, survey_here


def read_sources(
    sources: Sources,
    need: Need,
    settings: LabelSettings | str | None = None,
    *,
    loose: bool = False,
    survey: Survey | None = None,
    limit: int = 0,
    open_photos: bool = True,
) -> list[Source]:
    """Reads the datasets that some SOURCE arguments hold.

    Args:
        sources: Folders, zip files or label files, as paths or URLs. None is `./data`.
        need: What they are wanted for. Datasets that cannot give it are passed over.
        settings: What the user says of the labels.
        loose: Whether photos without labels make a dataset too.
        survey: Reads the facts of every photo, as a build needs them. Without it, photos are read only as far as their
            labels need.
        limit: With a survey, only the photos of `Source.sample(limit)` are read and can be used.
        open_photos: False for a dry run, in which sizes are guessed.
    """
    settings = LabelSettings(settings) if isinstance(settings, str) else settings or LabelSettings()  # type: ignore[arg-type]
    search = Search()
    parsed = _with_shared_photos_joined(
        [_parse(found, need, open_photos) for found in search.datasets(sources, need, loose)], search
    )
    _number_namesakes(parsed)
    check_chosen(settings.classes, {name for each in parsed for name in class_counts(each.label_files)})
    drafts = [Draft(each, parsed, search, settings) for each in parsed]
    for each in parsed:
        search.passed_over.keep_only_unused(
            [*each.dataset.used, *(file.id for file in each.dataset.files), each.dataset.folder.url]
        )
    search.passed_over.report()
    search.table.clear()
    if open_photos:
        (survey or survey_here)([draft.request(limit, everything=survey is not None) for draft in drafts])
    return [draft.settle() for draft in drafts]


def _parse(found: Found, need: Need, open_photos: bool) -> Parsed:
    format = found.format
    wanted = need if need in format.gives else format.gives[0]
    dataset = Dataset(found.name, found.folder, list(found.files), found.parts, wanted, open_photos)
    label_files = []
    for labels in format.read(dataset):
        labels.finish()
        label_files.append(labels)
    if not any(len(labels.photos) for labels in label_files):
        raise UserError(f"{found.folder.url}: the annotations of {found.name} list no photo.")
    return Parsed(found, dataset, label_files, [format.title])


def _with_shared_photos_joined(parsed: list[Parsed], search: Search) -> list[Parsed]:
    """Labels of the same photos in one folder, as in two formats, become one source. So no face counts twice."""
    kept: list[Parsed] = []
    for each in sorted(parsed, key=lambda each: (each.found.format.is_own, len(each.dataset.folder.url))):
        url = f"{each.dataset.folder.url}/"
        above = [other for other in kept if each.found.format.is_own and url.startswith(f"{other.dataset.folder.url}/")]
        host = next((other for other in above if np.isin(each.photo_ids, other.photo_ids).any()), None)
        if (
            host
            and host.found.format.is_own
            and (host.dataset.folder is each.dataset.folder or not each.found.is_named)
        ):
            prefix = url.removeprefix(f"{host.dataset.folder.url}/")
            for labels in each.label_files:
                labels.path = (prefix + labels.path).rstrip("/")
            host.label_files += each.label_files
            host.titles += each.titles
            host.dataset.files += each.dataset.files
            host.dataset.used |= each.dataset.used
            host.dataset.notes += each.dataset.notes
            host.dataset.skipped += [skip._replace(image=prefix + skip.image) for skip in each.dataset.skipped]
        elif host and not each.found.by_file and np.isin(each.photo_ids, host.photo_ids).all():
            search.passed_over.keep_only_unused(each.dataset.used)
            for thing in each.dataset.files or each.dataset.parts:
                search.passed_over.add(thing, f"the lists of {host.found.format.title} label the same photos")
        else:
            kept.append(each)
    return [each for each in parsed if each in kept]


def _number_namesakes(parsed: Sequence[Parsed]) -> None:
    seen = Counter[str]()
    for dataset in (each.dataset for each in parsed):
        seen[dataset.name] += 1
        if seen[dataset.name] > 1:
            dataset.name += f"-{seen[dataset.name]}"
