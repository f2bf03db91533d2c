"""What a report shows of a crop dataset."""

import numpy as np
import pyarrow as pa

from mtcnn_data.core.arrow import numbers
from mtcnn_data.core.geometry import BOX_COLUMNS, KINDS, POINT_COLUMNS
from mtcnn_data.records.kind import Charts, Histogram
from mtcnn_data.store import manifest
from mtcnn_data.store.dataset import StoredDataset

_CHARTED_ROWS = 200_000
_SCATTERED_ROWS = 300


def crop_charts(dataset: StoredDataset) -> Charts:
    """Histograms by kind of crop, from an even sample of the rows."""
    step = -(-dataset.description.rows // _CHARTED_ROWS)
    names = ["label", "iou", "crop_x1", "crop_x2", *BOX_COLUMNS, *POINT_COLUMNS]
    table = pa.concat_tables(manifest.take(part, np.arange(0, len(part), step)) for part in dataset.parts(names))
    column = {name: numbers(table[name]) for name in names}

    def by_kind(values: np.ndarray) -> dict[str, np.ndarray]:
        return {kind: values[(column["label"] == label) & np.isfinite(values)] for label, kind in enumerate(KINDS)}

    side = column["crop_x2"] - column["crop_x1"]
    face_width = side * (1 + column["dx2"] - column["dx1"])
    landmarks = np.column_stack([column[name] for name in POINT_COLUMNS]).reshape(-1, 5, 2)
    landmarks = landmarks[np.isfinite(landmarks[:, 0, 0])]
    present = {count.kind for count in dataset.description.counts}
    return Charts(
        rows=len(table),
        histograms=[
            Histogram("IoU with the nearest face", by_kind(column["iou"])),
            Histogram("Face width, pixels", by_kind(face_width), is_logarithmic=True),
            Histogram("Window side, pixels", by_kind(side), is_logarithmic=True),
            *(Histogram(f"Box offset {name}", by_kind(column[name])) for name in BOX_COLUMNS),
        ],
        landmarks=landmarks[:: max(1, len(landmarks) // _SCATTERED_ROWS)],
        samples={kind: [("kind", "==", kind)] for kind in KINDS if kind in present},
        caption="Boxes and landmarks are drawn from the stored targets. The number is the IoU.",
    )
