"""webdataset's own operators on our shards: python pipelines/stock_webdataset.py manifests/crops-12"""

import sys

from mtcnn_data import as_webdataset

pipeline = as_webdataset(sys.argv[1], shardshuffle=100).shuffle(1000).decode("torchrgb8").to_tuple("ppm", "json")
images, notes = next(iter(pipeline.batched(8)))
print(tuple(images.shape), [note["kind"] for note in notes])
