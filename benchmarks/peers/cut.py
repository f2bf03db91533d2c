"""Per-crop loops that write JPEG files and label lines: cut.py opencv|pillow|decode WINDOWS.npz OUT SIZE WORKERS

They are handed their windows, so they do no parsing, sampling or IoU work. Prints the seconds in the loop.
"""

import multiprocessing
import os
import sys
import time

import numpy as np

method, windows_file, out = sys.argv[1:4]
size, workers = map(int, sys.argv[4:])
table = dict(np.load(windows_file))
parts = min(32 * workers, len(table["paths"]))
if method == "pillow":
    from PIL import Image
else:
    import cv2

    cv2.setNumThreads(1)


def with_opencv(path, windows, names):
    image = cv2.imread(path)
    for (x1, y1, x2, y2, angle, flipped), name in zip(windows, names, strict=True):
        crop = image[max(int(y1), 0) : int(y2), max(int(x1), 0) : int(x2)]
        if not crop.size:
            continue
        if angle:
            height, width = crop.shape[:2]
            crop = cv2.warpAffine(crop, cv2.getRotationMatrix2D((width / 2, height / 2), angle, 1), (width, height))
        crop = cv2.resize(crop, (size, size))  # linear, as those trainers do: quicker, but aliased
        cv2.imwrite(name, cv2.flip(crop, 1) if flipped else crop)


def with_pillow(path, windows, names):
    image = Image.open(path).convert("RGB")
    for (*box, angle, flipped), name in zip(windows, names, strict=True):
        crop = image.crop(box)
        crop = (crop.rotate(angle, Image.BILINEAR) if angle else crop).resize((size, size))
        (crop.transpose(Image.FLIP_LEFT_RIGHT) if flipped else crop).save(name)


def work(part):
    os.makedirs(folder := f"{out}/{part}")
    with open(f"{folder}.txt", "w") as lines:
        for at in range(part, len(table["paths"]), parts):
            path, rows = str(table["paths"][at]), range(*table["edges"][at : at + 2])
            if method == "decode":
                cv2.imread(path)
                continue
            names, values = [f"{folder}/{row}.jpg" for row in rows], table["values"][rows.start : rows.stop].tolist()
            (with_opencv if method == "opencv" else with_pillow)(path, [value[:6] for value in values], names)
            lines.writelines(
                f"{name}{' %.2f' * 4 % tuple(value[6:])}\n" for name, value in zip(names, values, strict=True)
            )


began = time.perf_counter()
with multiprocessing.get_context("fork").Pool(workers) as pool:
    pool.map(work, range(parts), chunksize=1)
print(time.perf_counter() - began)
