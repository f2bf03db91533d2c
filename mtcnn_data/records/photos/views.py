"""What a preview, a report and an export show of whole photos."""

from collections.abc import Iterable

import numpy as np

from mtcnn_data.core import geometry
from mtcnn_data.records.export_folder import ExportFolder
from mtcnn_data.records.kind import Charts, Histogram, Marks, Row
from mtcnn_data.records.photos.layout import COORDINATES, FaceLists, coordinates_of
from mtcnn_data.store.dataset import StoredDataset

_SCATTERED_FACES = 300


def photo_marks(row: Row) -> Marks:
    """All of a photo's boxes and landmarks."""
    points = coordinates_of(row["faces"]).reshape(-1, 7, 2) / (row["width"], row["height"])
    boxes, landmarks = points[:, :2].reshape(-1, 4), points[:, 2:]
    ignore = np.array([face["ignore"] for face in row["faces"]], bool)
    caption = f"{row['role']} {row['image'].rpartition('/')[2]}"
    return Marks(caption, boxes[~ignore], landmarks[~ignore], ignored=boxes[ignore])


def photo_charts(dataset: StoredDataset) -> Charts:
    """How many faces the photos have, how large those are, and where the landmarks lie in their boxes."""
    faces = FaceLists.from_column(dataset.table(["faces"])["faces"].combine_chunks())
    sides = geometry.sides(faces.boxes)
    widths = {"learnt": sides[~faces.ignore, 0], "ignored": sides[faces.ignore & (sides[:, 0] > 0), 0]}
    marked = np.flatnonzero(~faces.ignore & np.isfinite(faces.landmarks[:, 0, 0]))
    marked = marked[:: max(1, len(marked) // _SCATTERED_FACES)]
    sources = dict.fromkeys(count.source for count in dataset.description.counts)
    counts = faces.count_usable()
    return Charts(
        rows=dataset.description.rows,
        histograms=[
            Histogram("Faces in a photo that has any", {"photos": counts[counts > 0]}, is_logarithmic=True),
            Histogram("Face width, stored pixels", widths, is_logarithmic=True),
        ],
        landmarks=(faces.landmarks[marked] - faces.boxes[marked, None, :2]) / sides[marked, None],
        samples={source: [("source", "==", source)] for source in sources},
        caption="Green boxes are faces to learn, and orange ones are ignored.",
    )


def export_photos(pictures: Iterable[tuple[np.ndarray, Row]], folder: ExportFolder) -> None:
    """Writes `photos/N.jpg`, and `labels.csv` with a row for each box. A photo without any has a row of its own."""
    folder.add_line("labels.csv", ",".join(["image", *COORDINATES, "ignore", "role"]))
    for pixels, row in pictures:
        name = f"photos/{folder.add_picture('photos', pixels)}"
        for face in row["faces"] or [dict.fromkeys(COORDINATES, np.nan) | {"ignore": False}]:
            cells = ["" if np.isnan(face[column]) else f"{face[column]:.3f}" for column in COORDINATES]
            folder.add_line("labels.csv", ",".join([name, *cells, str(int(face["ignore"])), row["role"]]))
