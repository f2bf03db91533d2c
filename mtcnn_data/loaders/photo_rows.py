"""The chosen rows of datasets of whole photos: where each record lies, and its labels."""

import numpy as np

from mtcnn_data.core.arrays import ranges
from mtcnn_data.core.arrow import numbers
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.records.photos.edits import checked_labels
from mtcnn_data.records.photos.kind import read_photo
from mtcnn_data.records.photos.layout import FaceLists
from mtcnn_data.store.reader import Reader, Shards
from mtcnn_data.store.selection import Selection


class PhotoRows:
    """N chosen photos, each known by its index among them. A DataFrame's own `faces` and `role` are the ones held.

    Attributes:
        sizes: (N, 2) each stored photo's width and height.
        roles: (N,) each photo's role, as text.
        faces: Their boxes, clipped to the photos.
    """

    def __init__(self, shards: Shards, selection: Selection) -> None:
        positions = selection.listed(shards).astype(np.int64)
        self._rows = positions if selection.rows is None else selection.rows  # rising, either way
        self._positions = positions
        self._by_position = positions.argsort(kind="stable")
        self._shard = shards.shard_of(positions)
        table = shards.rows(positions, ["offset", "length", "width", "height", "role", "faces"])
        self._offsets, self._lengths = numbers(table["offset"]), numbers(table["length"])
        self.sizes = np.column_stack([numbers(table["width"]), numbers(table["height"])])

        if selection.frame is None:
            roles, faces = table["role"].combine_chunks(), table["faces"].combine_chunks()
        else:
            roles, faces = (column.take(self._rows) for column in checked_labels(selection.frame))
        self.roles = np.array(roles.to_pylist())
        lists = FaceLists.from_column(faces)
        self.faces = lists._replace(boxes=lists.boxes.clip(0, np.tile(self.sizes, 2)[lists.owners]).astype(np.float32))
        self._first_face = np.cumsum(lists.counts) - lists.counts

    def __len__(self) -> int:
        return len(self._rows)

    def indices_of(self, rows: np.ndarray) -> np.ndarray:
        """The photos that a batch calls `rows`."""
        return self._rows.searchsorted(rows)

    def faces_of(self, photos: np.ndarray) -> FaceLists:
        """The boxes of some photos, which may repeat."""
        counts, boxes, landmarks, ignore = self.faces
        chosen = ranges(self._first_face[photos], counts[photos])
        return FaceLists(counts[photos], boxes[chosen], landmarks[chosen], ignore[chosen])

    def boxes_to_learn(self, photo: int) -> np.ndarray:
        """(F, 4) one photo's boxes that are not to be ignored."""
        own = slice(self._first_face[photo], self._first_face[photo] + self.faces.counts[photo])
        return self.faces.boxes[own][~self.faces.ignore[own]]

    def image(self, reader: Reader, photo: int) -> LazyImage:
        """A photo's picture, checked but not yet decoded."""
        return read_photo(reader, int(self._shard[photo]), int(self._offsets[photo]), int(self._lengths[photo]))

    def read_ahead(self, reader: Reader, positions: np.ndarray) -> None:
        """Starts loading the extents in which the photos at these positions of the shards begin."""
        photos = self._by_position[self._positions.searchsorted(positions, sorter=self._by_position)]
        for shard, offset in zip(self._shard[photos].tolist(), self._offsets[photos].tolist(), strict=True):
            reader.read_ahead(shard, offset)
