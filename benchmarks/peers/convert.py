"""The usual way from RecordIO to shards, which decodes and encodes each record: convert.py FILE.rec OUT

It reads the records with our reader, since MXNet is retired.
"""

import os
import sys

import cv2
import numpy as np
import webdataset as wds

from mtcnn_data.io.recordio import read_record


def convert(path, out):
    os.makedirs(out)
    with (
        open(path, "rb") as file,
        open(path.removesuffix(".rec") + ".idx") as index,
        wds.ShardWriter(f"{out}/%06d.tar", maxcount=10_000, verbose=0) as writer,
    ):
        for key, offset in map(str.split, index):
            file.seek(int(offset))
            record = read_record(file)
            if record.picture:
                pixels = cv2.imdecode(np.frombuffer(record.picture, np.uint8), cv2.IMREAD_COLOR)
                writer.write(
                    {"__key__": key, "jpg": cv2.imencode(".jpg", pixels)[1].tobytes(), "cls": int(record.label)}
                )


if __name__ == "__main__":
    convert(*sys.argv[1:])
