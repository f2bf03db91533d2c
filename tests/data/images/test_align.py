import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mtcnn_data.core import geometry
from mtcnn_data.images.align import TEMPLATE, aligned


@given(st.floats(0, 500), st.floats(0, 500), st.floats(5, 200), st.floats(-179, 179))
def test_alignment_finds_the_window_that_shows_the_template(x, y, side, angle):
    window = geometry.windows_at(np.array([[x, y]]), np.array([side]))
    window[:, geometry.ANGLE] = angle
    assert np.allclose(aligned(geometry.decode_points(TEMPLATE[None], window)[0]), window)
