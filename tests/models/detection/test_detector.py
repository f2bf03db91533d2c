import json

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from support import POINTS, ROOT, cli, iou, labels, photo, rows_of, texture, tree, write

from mtcnn_data import UserError, build
from mtcnn_data.core import geometry
from mtcnn_data.demo.drawing import draw
from mtcnn_data.images.picture import LazyImage
from mtcnn_models import Detector
from mtcnn_models.detection import pyramid
from mtcnn_models.detection.on_device import OnDevice


@pytest.fixture(scope="module")
def trained():
    """Nets trained on the demo's drawn faces."""
    return ROOT / "tests/fixtures/v1/models"


@pytest.fixture(scope="module")
def detector(trained):
    return Detector(trained)


def stranger(seed, width=240, height=200, face=70):
    return draw(10**7 + seed, np.random.default_rng(seed), width, height, face)


def test_every_form_of_a_photo_gives_the_same_faces(detector, tmp_path):
    pixels, (exif := Image.Exif())[0x0112] = stranger(1).pixels, 6
    turned = photo(tmp_path / "turned.jpg", Image.fromarray(np.rot90(pixels)), exif=exif, quality=98)
    path, wanted = photo(tmp_path / "a.png", Image.fromarray(pixels)), detector(pixels)
    assert all(np.array_equal(detector(form).boxes, wanted.boxes) for form in (path, str(path), Image.open(path)))
    assert all(iou(detector(form).boxes[0], wanted.boxes[0]) > 0.8 for form in (turned, Image.open(turned)))
    with pytest.raises(UserError, match="uint8"):
        detector(pixels / 255)
    with pytest.raises(UserError, match="min_face"):
        Detector(min_face=0)


def test_a_list_gives_what_each_photo_gives_alone(detector):
    photos = [
        stranger(2).pixels,
        np.zeros((90, 70, 3), np.uint8),
        np.zeros((1, 1, 3), np.uint8),
        stranger(3, 700, 333).pixels,
    ]
    together, threads = detector(photos), torch.get_num_threads()
    assert len(together[1]) == len(together[2]) == 0
    torch.set_num_threads(3)
    try:
        assert all(np.allclose(a.boxes, detector(p).boxes, atol=0.01) for a, p in zip(together, photos, strict=True))
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(threads)


def test_the_packed_pyramid_equals_one_pass_for_each_level(detector):
    picture, stages = LazyImage(np.asarray(texture(701, 433))), Detector(thresholds=(0, 1, 1)).stages
    (hits,), scales = stages.scan([picture], [15], 0.6), pyramid.scales(picture, 15, 0.6)
    for level, pixels in enumerate(picture.scaled(scales)):
        even = pixels[: len(pixels) // 2 * 2, : pixels.shape[1] // 2 * 2, :3]
        wanted = stages.nets[0].maps(torch.from_numpy(even).permute(2, 0, 1)[None]).log_odds[0].detach()
        wanted = (wanted + stages.scoring[0].bias).sigmoid()
        assert np.allclose(hits.scores[hits.level == level], wanted.ravel(), atol=1e-4)
        assert np.allclose(hits.windows[hits.level == level][-1, 2:] * scales[level], even.shape[1::-1])


@pytest.mark.parametrize("device", ["cpu", *["cuda"] * torch.cuda.is_available()])
def test_the_gpus_way_of_scaling_and_cutting_agrees(trained, detector, monkeypatch, device):
    pixels, other = stranger(4, 333, 251, 90).pixels, Detector(trained, device=device)
    here, there = LazyImage(pixels), OnDevice(LazyImage(pixels), torch.device(device))
    windows = geometry.squares(np.array([[-9.0, -9, 11, 11], [50, 60, 110, 120], [100, 30, 340, 270]]))
    pairs = [
        (here.cut(windows, 24), there.cut(windows, 24)),
        *zip(here.scaled([1.2, 0.3]), there.scaled([1.2, 0.3]), strict=True),
    ]
    assert all(np.abs(a[: len(b)] - b.cpu().numpy().astype(int)).mean() < 0.5 for a, b in pairs)
    monkeypatch.setattr(other.stages, "place", lambda pictures: [there])
    assert iou(other(pixels).boxes[0], detector(pixels).boxes[0]) > 0.9


def test_detect_writes_tables_that_build_reads(trained, tmp_path):
    for seed, name in enumerate(["=a.jpg", "in/b.jpg", "in/more/b.jpg"]):
        photo(tmp_path / name, Image.fromarray(stranger(seed).pixels))
    line = f"models detect =a.jpg in --weights {trained}"
    printed = pd.DataFrame(map(json.loads, cli(f"{line} --draw drawn").stdout.splitlines()))
    assert list(printed) == ["image", "x1", "y1", "x2", "y2", "score", *POINTS] and len(tree("drawn")) == 3
    for table in ("out/t.parquet", "out/t.jsonl", "out/t.csv"):
        cli(f"{line} --out {table}")
        assert np.allclose(sum(labels(tmp_path / table).values(), []), printed.iloc[:, 1:5], atol=1e-3)  # noqa: RUF017
    assert "\n=" not in (tmp_path / "out/t.csv").read_text()
    assert rows_of(build("out/t.csv", size=12))["kind"].nunique() == 4
    assert "exists" in cli(f"{line} --out out/t.csv", status=1).stderr
    assert "not empty" in cli(f"{line} --draw in", status=1).stderr
    write(tmp_path / "in/a.jpg", "text")
    result = cli(line, status=1)
    assert "in/a.jpg cannot be read" in result.stderr and len(result.stdout.splitlines()) == len(printed)


def test_the_bundled_detector_on_real_photos(real, tmp_path):
    boxes = json.loads(cli("models evaluate wider --json --plot pr.png", real / "wider").stdout)
    assert boxes["easy"]["ap"] > 0.75 and boxes["hard"]["recall_pnet"] >= boxes["hard"]["recall_onet"]
    assert Image.open(tmp_path / "pr.png").width > 300
    points = json.loads(cli("models evaluate landmarks --json", real / "facepoint").stdout)
    assert points["faces"] == 100 and points["found"] >= 0.99
    assert points["error"] == pytest.approx(0.0504, abs=0.001)  # of these 100; the whole test list gives 0.0492
    portraits = [Image.open(path) for path in sorted((real / "facepoint/lfw_5590").iterdir())[:10]]
    assert all(len(faces.boxes) for faces in Detector()([p.convert("L").resize((1000, 1000)) for p in portraits]))
