import numpy as np
from PIL import Image
from support import photo, rows_of, write

from mtcnn_data import read_images
from mtcnn_models import align


def test_the_labelled_face_is_aligned_and_not_the_most_prominent(real, tmp_path):
    large, small = (Image.open(path) for path in sorted((real / "lfw/lfw").glob("*/*.jpg"))[::100][:2])
    canvas = Image.new("RGB", (700, 500), "grey")
    canvas.paste(large.resize((500, 500)), (50, 0))
    canvas.paste(small.resize((150, 150)), (550, 300))
    photo(tmp_path / "group/a.png", canvas)
    photo(tmp_path / "alone/Di/a.png", small.resize((150, 150)))
    rows = "a.png,595,340,655,415,Di\na.png,5,5,45,45,Nobody\n"
    labels = write(tmp_path / "group/labels.csv", f"image,x1,y1,x2,y2,identity\n{rows}")
    stored = rows_of(align(labels, size=32, workers=1)).sort_values("face")
    assert (stored["identity"].tolist(), stored["aligned"].tolist()) == (["Di", "Nobody"], [True, False])
    (alone,) = read_images(rows_of(align(tmp_path / "alone", size=32, name="alone", workers=1)))
    assert np.abs(read_images(stored)[0] - alone.astype(float)).mean() < 10
