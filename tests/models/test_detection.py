import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from support import POINTS, ROOT, WINDOW, cli, iou, labels, own_dataset, photo, rows_of, texture, tree, write
from truth import annotations, check_labels

from mtcnn_data import UserError, build
from mtcnn_data.core import geometry
from mtcnn_data.demo.drawing import draw
from mtcnn_data.images.picture import LazyImage
from mtcnn_models import Detector, PNet, mine
from mtcnn_models.detection import pyramid
from mtcnn_models.detection.on_device import OnDevice
from mtcnn_models.detection.stages import Faces
from mtcnn_models.evaluation.detection import average_precision, precision_recall

pytestmark = pytest.mark.xdist_group("cascade")


@pytest.fixture(scope="module")
def trained(demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cascade")
    cli("models cascade --workers 1", demo, "--recipe", ROOT / "pipelines/demo.toml", "--out", folder)
    return folder / "models"


@pytest.fixture(scope="module")
def detector(trained):
    return Detector(trained)


def stranger(seed, width=240, height=200, face=70):
    return draw(10**7 + seed, np.random.default_rng(seed), width, height, face)


def test_the_cascade_finds_held_out_drawn_faces(demo, trained, detector):
    drawn = [stranger(seed, face=30 + 3 * seed) for seed in range(30)]
    found = detector([each.pixels for each in drawn])
    hits = [(f, d) for f, d in zip(found, drawn, strict=True) if len(f.boxes) and iou(f.boxes[0], d.box) > 0.6]
    assert len(hits) >= 27 and sum(len(faces.boxes) for faces in found) <= 40
    assert np.mean([np.abs(f.landmarks[0] - d.landmarks).mean() / (d.box[2] - d.box[0]) for f, d in hits]) < 0.06
    assert json.loads((trained / "scores.json").read_text())["celeba"]["boxes"]["hard"]["ap"] > 0.85
    before = tree(trained.parent)
    cli("models cascade", demo, "--recipe", ROOT / "pipelines/demo.toml", "--out", trained.parent)
    assert tree(trained.parent) == before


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
    assert [x.shape for x in together[1]] == [x.shape for x in together[2]] == [(0, 4), (0,), (0, 5, 2)]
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


def test_mined_labels_follow_from_the_annotations(demo, trained):
    for size in (24, 48):
        rows = pd.read_parquet(trained.parent / f"manifests/mined-{size}")
        check_labels(rows, annotations(demo), landmark_iou=0.4)
        assert rows["kind"].nunique() == 4 and rows.groupby("image").size().max() <= 3 + 2 + 1 + 4 + 10


def test_mining_is_repeatable_and_knows_its_weights(demo, trained):
    mine(demo / "celeba", size=[12, 24], weights=trained, out="a", workers=2, background=100)
    mine(demo / "celeba", size=24, weights=trained, out="b", workers=1, background=100)
    assert tree("b").items() < tree("a").items()
    with pytest.raises(UserError, match="other nets"):
        mine(demo / "celeba", size=24, out="b", background=100)


def test_an_unlabelled_face_does_not_become_a_hard_negative(trained, tmp_path):
    pairs = [(stranger(seed), stranger(seed + 50)) for seed in range(15)]
    for at, (left, right) in enumerate(pairs):
        photo(tmp_path / f"set/{at}.png", Image.fromarray(np.hstack([left.pixels, right.pixels])))
    folder = own_dataset(tmp_path / "set", [[f"{at}.png", *left.box] for at, (left, _) in enumerate(pairs)])

    def on_the_other(role):
        rows = rows_of(mine(folder, size=24, weights=trained, name=role, roles={"labels": role})).query("label == 0")
        hidden = [pairs[int(name[:-4])][1].box + np.array([240, 0, 240, 0]) for name in rows["image"]]
        assert len(rows) > 15
        return sum(iou(window, box) > 0.4 for window, box in zip(rows[WINDOW].to_numpy(), hidden, strict=True))

    assert on_the_other("partial") == 0 and on_the_other("complete") > 15


@pytest.mark.parametrize(("bias", "message"), [(50, "P-Net says yes to 100%"), (-50, "P-Net says no to every")])
def test_a_broken_pnet_is_named(demo, trained, tmp_path, bias, message):
    net = PNet()
    net.heads.bias.data[1] = bias
    net.save(shutil.copytree(trained, tmp_path / "weights"))
    assert message in cli("models mine --size 48 --weights weights", demo, status=1).stderr


def test_average_precision_by_hand():
    truth = np.array([[0.0, 0, 20, 20], [50, 0, 70, 20], [100, 0, 120, 20], [150, 0, 170, 20]])
    found = np.array([truth[0], truth[2], [300, 0, 320, 20], truth[0], truth[1]])  # hit, ignored, false, twice, hit
    photos = [(Faces(found, np.array([0.9, 0.8, 0.7, 0.6, 0.5]), None), truth, np.array([True, True, False, True]))]
    assert average_precision(*precision_recall(photos)) == pytest.approx(1 / 3 * 1 + 1 / 3 * 2 / 4)


def test_the_bundled_detector_on_real_photos(real, tmp_path):
    boxes = json.loads(cli("models evaluate wider --json --plot pr.png", real / "wider").stdout)
    assert boxes["easy"]["ap"] > 0.75 and boxes["hard"]["recall_pnet"] >= boxes["hard"]["recall_onet"]
    assert Image.open(tmp_path / "pr.png").width > 300
    points = json.loads(cli("models evaluate landmarks --json", real / "facepoint").stdout)
    assert points["faces"] == 100 and points["found"] >= 0.99
    assert points["error"] == pytest.approx(0.0504, abs=0.001)  # of these 100; the whole test list gives 0.0492
    portraits = [Image.open(path) for path in sorted((real / "facepoint/lfw_5590").iterdir())[:10]]
    assert all(len(faces.boxes) for faces in Detector()([p.convert("L").resize((1000, 1000)) for p in portraits]))
