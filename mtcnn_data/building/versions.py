"""The versions that decide a build's bytes."""

from importlib.metadata import version

from mtcnn_data import __version__

LIBRARIES = ("numba", "numpy", "pillow", "pyarrow", "simplejpeg")


def versions() -> dict[str, str]:
    """The installed version of this package and of each of those libraries."""
    return {"mtcnn-data": __version__} | {name: version(name) for name in LIBRARIES}
