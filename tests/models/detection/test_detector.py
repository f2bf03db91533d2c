import json
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from support import cli, iou, photo, run

from mtcnn_data import UserError
from mtcnn_models import Detector, ONet


def test_a_face_is_found_where_it_was_drawn(detector, stranger):
    drawn = stranger(1)
    (face,) = faces = detector(drawn.pixels)
    assert iou(face.box, drawn.box) > 0.7 and 0.6 < face.score <= 1
    assert ((face.landmarks > face.box[:2]) & (face.landmarks < face.box[2:])).all()
    assert faces.boxes.dtype == faces.scores.dtype == faces.landmarks.dtype == np.float32


@pytest.mark.parametrize("side", [1, 90])
def test_a_blank_photo_gives_empty_arrays(detector, side):
    faces = detector(np.zeros((side, side, 3), np.uint8))
    assert not faces and (faces.boxes.shape, faces.scores.shape, faces.landmarks.shape) == ((0, 4), (0,), (0, 5, 2))


def test_every_form_of_a_photo_gives_the_same_faces(detector, stranger, tmp_path):
    pixels, exif = stranger(1).pixels, Image.Exif()
    exif[0x0112] = 6
    turned = photo(tmp_path / "turned.jpg", Image.fromarray(np.rot90(pixels)), exif=exif, quality=98)
    path, wanted = photo(tmp_path / "a.png", Image.fromarray(pixels)), detector(pixels)
    for form in (path, str(path), path.read_bytes(), Image.open(path)):
        assert np.array_equal(detector(form).boxes, wanted.boxes)
    assert all(iou(detector(form).boxes[0], wanted.boxes[0]) > 0.8 for form in (turned, Image.open(turned)))


def test_wrong_input_is_refused(detector, stranger):
    pixels = stranger(1).pixels
    with pytest.raises(UserError, match="uint8"):
        detector(pixels / 255)
    with pytest.raises(UserError, match="several photos"):
        detector.stream(pixels)
    with pytest.raises(UserError, match="min_face"):
        Detector(min_face=0)
    with pytest.raises(UserError, match="threshold"):
        Detector(threshold=90)
    with pytest.raises(UserError, match="channels"):
        Detector(channels="BGR")
    with pytest.raises(UserError, match="device"):
        Detector(device="abacus")


def test_opencvs_order_reaches_every_way_of_calling(detector, trained, stranger, tmp_path):
    pixels, from_opencv = stranger(1).pixels, Detector(trained, device="cpu", channels="bgr")
    bgr, wanted = pixels[..., ::-1].copy(), detector(pixels).scores.tolist()
    assert detector(bgr).scores.tolist() != wanted
    batch = torch.from_numpy(bgr).permute(2, 0, 1)[None]
    path = photo(tmp_path / "a.png", Image.fromarray(pixels))
    found = [from_opencv(bgr), *from_opencv([bgr]), *from_opencv(batch), *from_opencv.stream([bgr]), from_opencv(path)]
    assert [faces.scores.tolist() for faces in found] == [wanted] * 5


def test_threshold_is_the_least_final_score(detector, trained, stranger, tmp_path):
    pixels = stranger(1).pixels
    score = float(detector(pixels).scores[0])
    assert detector.threshold == ONet.load(trained).scoring.threshold
    assert len(Detector(trained, threshold=score - 1e-4)(pixels)) == 1
    assert not Detector(trained, thresholds=(0.6, 0.6, 0.1), threshold=score + 1e-4)(pixels)
    assert Detector(trained, threshold=0).threshold == 0
    path = photo(tmp_path / "a.png", Image.fromarray(pixels))
    assert not cli("models detect --threshold 1 --weights", trained, path).stdout


def test_pyramid_names_the_bundled_nets_and_a_path_names_a_folder(trained, tmp_path, caplog):
    (tmp_path / "pyramid").symlink_to(trained)
    assert Detector("pyramid").stages.nets[-1].digest() == ONet.load().digest()
    assert "./pyramid" in caplog.text
    assert Detector("./pyramid").stages.nets[-1].digest() == ONet.load(trained).digest()


def test_a_list_gives_what_each_photo_gives_alone(detector, stranger, three_threads):
    photos = [stranger(2).pixels, np.zeros((1, 1, 3), np.uint8), stranger(3, 700, 333).pixels]
    for together, alone in zip(detector(photos), map(detector, photos), strict=True):
        assert len(together) == len(alone) and np.allclose(together.boxes, alone.boxes, atol=0.01)
    assert [len(faces) for faces in detector(np.stack([photos[0], 0 * photos[0]]))] == [1, 0]
    assert detector([]) == []


@pytest.mark.parametrize("as_pil", [False, True])
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "RGBX", "L"])
def test_a_generator_may_refill_one_buffer(detector, stranger, mode, as_pil):
    frames = [Image.fromarray(stranger(seed).pixels).convert(mode) for seed in range(3)] + [Image.new(mode, (240, 200))]

    def refilled():
        image, array = frames[0].copy(), np.array(frames[0])
        for frame in frames:
            image.paste(frame)
            array[:] = frame
            yield image if as_pil else array

    found = list(detector.stream(refilled()))
    assert any(found) and not found[-1]
    assert all(np.array_equal(a.boxes, b.boxes) for a, b in zip(found, detector(frames), strict=True))


def test_a_net_that_learnt_no_landmarks_gives_none(detector, without_landmarks, stranger):
    other, pixels = Detector(without_landmarks, device="cpu"), stranger(1).pixels
    faces = other(pixels)
    assert detector.has_landmarks and not other.has_landmarks
    assert faces.landmarks.shape == (1, 5, 2) and np.isnan(faces.landmarks).all()
    assert np.array_equal(faces.boxes, detector(pixels).boxes)


def test_the_callers_autocast_changes_nothing(detector, stranger):
    pixels = stranger(1).pixels
    with torch.autocast("cpu"):
        inside = detector(pixels)
    assert np.array_equal(inside.boxes, detector(pixels).boxes)


HOST = """
import ctypes, multiprocessing, random, sys, threading
import cv2, numpy as np, torch

torch.set_num_threads(2)
cv2.setNumThreads(2)
looked_up = []
sys.addaudithook(lambda event, details: event == "ctypes.dlsym" and looked_up.append(details[1]))

def state():
    counts = [torch.get_num_threads(), cv2.getNumThreads()]
    new = threading.Thread(target=lambda: counts.append(torch.get_num_threads()))
    new.start()
    new.join()
    return counts, random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

before = state()
from mtcnn_models import Detector

def boxes(detectors):
    return [detector(sys.argv[1]).boxes.tolist() for detector in detectors]

def both():
    return [Detector(weights, device="cpu") for weights in (None, "pyramid")]

used = both()
wanted = boxes(used)
assert all(wanted) and state() == before and "mallopt" not in looked_up

def in_child(fresh):
    return boxes(both() if fresh else used)

if sys.platform == "linux":
    torch.ones(1 << 20).sum()  # starts OpenMP's threads, which a forked child lacks
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map_async(in_child, [False, True]).get(60) == [wanted, wanted]
"""


def test_detection_leaves_its_host_alone_and_survives_a_fork(stranger, tmp_path):
    run(sys.executable, "-c", HOST, photo(tmp_path / "a.png", Image.fromarray(stranger(1, 700, 600).pixels)))


def test_pyramid_arguments_choose_the_classic_nets():
    def first_net(*arguments, **options):
        return Detector(*arguments, **options).stages.nets[0].name

    assert first_net() == first_net(min_face=10, threshold=0.3) == "proposal"
    assert first_net("pyramid") == first_net(factor=0.709) == first_net(thresholds=(0.6, 0.7, 0.7)) == "pnet"
    with pytest.raises(UserError, match="single-pass"):
        Detector(Detector().weights, factor=0.5)


@pytest.mark.parametrize(("flags", "first"), [("", "proposal"), ("--weights pyramid", "pnet")])
def test_the_bundled_detectors_on_real_photos(real, tmp_path, flags, first):
    boxes = json.loads(cli(f"models evaluate wider --json --plot pr.png {flags}", real / "wider").stdout)
    assert boxes["easy"]["ap"] > 0.75 and boxes["hard"][f"recall_{first}"] >= boxes["hard"]["recall_onet"]
    assert Image.open(tmp_path / "pr.png").width > 300
    points = json.loads(cli(f"models evaluate landmarks --json {flags}", real / "facepoint").stdout)
    assert points["faces"] == 100 and points["found"] >= 0.99 and points["error"] < 0.053


@pytest.mark.parametrize("weights", [None, "pyramid"])
def test_the_bundled_detectors_find_portraits_in_poor_conditions(real, weights):
    detector = Detector(weights)
    for path in sorted((real / "facepoint/lfw_5590").iterdir())[:5]:
        portrait = Image.open(path)
        pixels = np.asarray(portrait)
        dark, hazy, green = pixels // 10, pixels // 4 + 140, pixels // np.uint8([3, 1, 3])
        assert all(detector([dark, hazy, green, portrait.rotate(30), portrait.convert("L").resize((1000, 1000))]))
