"""Face records by position. Each is a JPEG file of its own length, and a block of its own."""

import numpy as np

from mtcnn_data.records.crops import layout as records
from mtcnn_data.store.reader import Reader


def read_faces(reader: Reader, positions: np.ndarray, offsets: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The faces at N positions, as uint8 (N, S, S, 3). `offsets` and `lengths` are the manifest's, in bytes."""
    import simplejpeg

    size = reader.shards.size
    images = np.empty((len(positions), size, size, 3), np.uint8)
    buffer = memoryview(bytearray(lengths.max()))
    shards = reader.shards.shard_of(positions)
    for image, shard, offset, length in zip(images, shards.tolist(), offsets.tolist(), lengths.tolist(), strict=True):
        reader.block(shard, offset, buffer[:length])
        simplejpeg.decode_jpeg(records.face_jpeg(buffer), buffer=image)
    return images
