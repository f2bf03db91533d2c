"""One loader's records a second: stream.py NAME PLACE WORKERS [OPTIONS], or stream.py convert MANIFEST DIR"""

import json
import os
import sys
import tempfile
import time
import zlib
from itertools import islice
from unittest.mock import MagicMock

import cv2
import numpy as np
from torch.utils.data import DataLoader

import mtcnn_data

BATCH = 512
SECONDS = 0 if os.environ.get("MTCNN_BENCHMARK_TINY") else 2  # 0 takes one batch
os.environ |= {"LITDATA_DISABLE_VERSION_CHECK": "1"}


def mosaic():
    """mosaicml-streaming imports torchvision and transformers, which reading plain arrays never uses."""
    modules = "streaming.vision streaming.text streaming.multimodal transformers transformers.feature_extraction_utils"
    sys.modules.update({name: MagicMock() for name in [*modules.split(), "transformers.tokenization_utils_base"]})
    import streaming

    return streaming


def convert(manifest, folder):
    from litdata.streaming import Cache

    loader = mtcnn_data.CropLoader(manifest, shuffle=False)
    os.makedirs(f"{folder}/litdata")
    cache, index = Cache(f"{folder}/litdata", chunk_bytes="16MB"), 0
    columns = {"image": f"ndarray:uint8:3,{loader.size},{loader.size}", "targets": "ndarray:float32:15"}
    with mosaic().MDSWriter(out=f"{folder}/mosaic", columns=columns) as writer:
        for batch in loader:
            targets = np.column_stack([batch.labels, batch.boxes, batch.landmarks]).astype(np.float32)
            for image, values in zip(batch.images.numpy(), targets, strict=True):
                writer.write({"image": image, "targets": values})
                cache[index], index = {"image": image, "targets": values}, index + 1
    cache.done()
    cache.merge()


def decoded_by_opencv(sample):
    """A face as RGB with its channels first, and its person's number."""
    pixels = cv2.imdecode(np.frombuffer(sample["jpg"], np.uint8), cv2.IMREAD_COLOR_RGB)
    return pixels.transpose(2, 0, 1), zlib.crc32(json.loads(sample["json"])["identity"].encode())


def open_loader(name, place, workers, options, cache):
    """An iterable of batches, and how to count one's records."""
    if name == "litdata":
        import litdata
        import obstore.store

        store = obstore.store.S3Store  # its fast client refuses plain HTTP, which is all that a loopback server has
        obstore.store.S3Store = lambda *args, **more: store(*args, **more | {"client_options": {"allow_http": True}})
        remote = {"storage_options": {"endpoint_url": os.environ["AWS_ENDPOINT_URL"]}} if "://" in place else {}
        dataset = litdata.StreamingDataset(place, cache_dir=cache if remote else None, shuffle=True, **remote)
        return litdata.StreamingDataLoader(dataset, batch_size=BATCH, num_workers=workers), lambda b: len(b["image"])
    if name == "mosaic":
        dataset = mosaic().StreamingDataset(local=place, shuffle=True, batch_size=BATCH)
        return DataLoader(dataset, BATCH, num_workers=workers), lambda b: len(b["image"])
    if name == "webdataset":
        stock = mtcnn_data.as_webdataset(place, shardshuffle=100).shuffle(5000).decode("rgb8")
        dataset = stock.to_tuple("ppm;jpg", "json").batched(BATCH)
    elif name == "webdataset-opencv":
        stock = mtcnn_data.as_webdataset(place, shardshuffle=100).shuffle(1000)
        dataset = stock.map(decoded_by_opencv).batched(BATCH)
    else:
        dataset = getattr(mtcnn_data, name)(place, **options)
    count = (lambda b: 2 * len(b[0])) if name == "PairLoader" else (lambda b: len(b[0]))
    return DataLoader(dataset, None, num_workers=workers) if workers else dataset, count


def cpu_rate(name, place, options="{}"):
    """Records a CPU-second, over an epoch without workers."""
    loader, count = open_loader(name, place, 0, json.loads(options), None)
    began = time.process_time()
    return round(sum(map(count, loader)) / (time.process_time() - began))


def rate(name, place, workers, options="{}"):
    """Over one epoch, or its first seconds. From a URL the first batch counts too, since it waits for data."""
    with tempfile.TemporaryDirectory() as cache:
        loader, count = open_loader(name, place, int(workers), json.loads(options), cache)
        began = time.perf_counter()
        batches = iter(loader)
        records = 0
        if SECONDS and "://" not in place and not os.environ.get("COLD"):
            list(islice(batches, 1))
            began = time.perf_counter()
        for batch in batches:
            records += count(batch)
            if (spent := time.perf_counter() - began) > SECONDS:
                break
        return round(records / spent)


if __name__ == "__main__":
    if sys.argv[1] == "convert":
        convert(*sys.argv[2:])
    else:
        print(rate(*sys.argv[1:]))
