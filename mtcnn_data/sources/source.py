"""From SOURCE arguments to settled sources: recognise the datasets, parse their labels, and settle those."""

from mtcnn_data.settings import LabelSettings
from mtcnn_data.sources.discover import Search, Sources
from mtcnn_data.sources.format import Need
from mtcnn_data.sources.parsed import parse_all
from mtcnn_data.sources.settle.classes import check_chosen, class_counts
from mtcnn_data.sources.settle.draft import Draft
from mtcnn_data.sources.settled import Source
from mtcnn_data.sources.settled import check_bad_photos as check_bad_photos
from mtcnn_data.sources.survey import Survey, survey_here, with_possible_copies


def read_sources(
    sources: Sources,
    need: Need,
    settings: LabelSettings | None = None,
    *,
    loose: bool = False,
    survey: Survey | None = None,
    limit: int = 0,
    open_photos: bool = True,
    strict: bool = True,
) -> list[Source]:
    """Reads the datasets that some SOURCE arguments hold.

    Args:
        sources: Folders, zip files or label files, as paths or URLs. None is `./data`.
        need: What they are wanted for. Datasets that cannot give it are passed over.
        settings: What the user says of the labels.
        loose: Whether photos without labels make a dataset too.
        survey: Reads the facts of every photo, as a build needs them. Without it, photos are read only as far as their
            labels need.
        limit: With a survey, only the photos of `Source.sample(limit)` can be used. Only those are read, and any
            that may be copies of them.
        open_photos: False for a dry run, in which sizes are guessed.
        strict: Whether labels that do not fit their photos are an error. If not, `Source.refusals` has the messages.
    """
    settings = settings or LabelSettings()
    search = Search()
    datasets = parse_all(search.datasets(sources, need, loose), need, open_photos, search.passed_over)
    if settings.classes:
        check_chosen(settings.classes, {name for each in datasets for name in class_counts(each.label_files)})

    drafts = [Draft(each, search, settings) for each in datasets]
    for each in datasets:
        search.passed_over.forget(each.used)
    search.passed_over.report()
    search.table.clear()

    if open_photos:
        requests = [draft.request(limit, everything=survey is not None) for draft in drafts if draft.needs_survey]
        (survey or survey_here)(with_possible_copies(requests) if limit else requests)
    return [draft.settle(strict) for draft in drafts]
