"""The folder of JPEG files and text lists into which a record kind exports."""

from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np
import simplejpeg


class ExportFolder:
    """An export in the making. Its lists stay open until `files` is closed.

    Attributes:
        size: The side of its pictures, which is also the name that the folder will have.
    """

    def __init__(self, path: Path, size: int, files: ExitStack) -> None:
        self.size = size
        self._path = path
        self._files = files
        self._counts = Counter[str]()
        self._lists: dict[str, IO[str]] = {}

    def add_picture(self, folder: str, pixels: np.ndarray) -> str:
        """Writes uint8 (S, S, 3) pixels into a subfolder, and returns the file's name, which is its number there."""
        if not self._counts[folder]:
            (self._path / folder).mkdir()
        name = f"{self._counts[folder]}.jpg"
        self._counts[folder] += 1
        with open(f"{self._path}/{folder}/{name}", "wb", buffering=0) as file:
            file.write(simplejpeg.encode_jpeg(pixels, 100))
        return name

    def add_line(self, name: str, text: str = "") -> None:
        """Adds a line to the list of this name. Without a text, it only makes sure that the list exists."""
        if name not in self._lists:
            self._lists[name] = self._files.enter_context((self._path / name).open("w", encoding="utf-8"))
        if text:
            self._lists[name].write(text + "\n")
