import io

import numpy as np
from PIL import Image, ImageOps
from support import texture

from mtcnn_data.images.align import TEMPLATES, cut_face
from mtcnn_data.images.picture import LazyImage
from mtcnn_models.audit.pixels import likeness, thumbnail


def small(image):
    return thumbnail(np.array(image), None)


def test_a_moved_mirrored_and_recompressed_copy_is_alike_and_another_picture_is_not():
    original = texture(120, 120)
    file = io.BytesIO()
    ImageOps.mirror(original.crop((3, 2, 117, 116))).reduce(2).save(file, "JPEG", quality=50)
    assert likeness(small(original), small(Image.open(file))) > 0.95
    assert likeness(small(original), small(texture(120, 120, seed=1))) < 0.5


def test_a_blank_picture_is_only_like_its_equal():
    blank = small(Image.new("RGB", (64, 64)))
    assert (likeness(blank, blank), likeness(blank, small(texture(64, 64)))) == (1, 0)


def test_two_templates_are_framed_alike():
    picture = LazyImage(np.array(texture(240, 240)))
    landmarks = TEMPLATES["mtcnn"].points * 100 + 70
    a, b = (thumbnail(cut_face(picture, 112, None, landmarks, name), name) for name in TEMPLATES)
    assert likeness(a, b) > 0.95
