"""Timing whole commands, making inputs of any size, and printing tables."""

import io
import os
import runpy
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import chdir, redirect_stdout, suppress
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import psutil

HERE = Path(__file__).parent
BIN = Path(sys.executable).parent
sys.path.append(str(HERE.parent / "tests"))  # for `servers` and `support`
# Set by the tests, which only check that each benchmark still runs: one repeat, and the smallest counts.
TINY = bool(os.environ.get("MTCNN_BENCHMARK_TINY"))


class Timed(NamedTuple):
    seconds: float
    parent_mb: int
    worker_mb: int
    output: str


def timed(*command, **options):
    """Wall time, and peak resident memory as sampled every 0.1 s."""
    if TINY and Path(command[0]).parent == BIN:
        return _in_this_process([str(word) for word in command], **options)
    peaks, done = [0, 0], threading.Event()
    with tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = psutil.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=errors, text=True, **options)

        def watch():
            while not done.wait(0.1):
                with suppress(psutil.Error):
                    peaks[0] = max(peaks[0], process.memory_info().rss)
                    peaks[1] = max([peaks[1], *(child.memory_info().rss for child in process.children())])

        threading.Thread(target=watch, daemon=True).start()
        output = process.communicate()[0]
        seconds = time.perf_counter() - began
        done.set()
        errors.seek(0)
        assert process.returncode == 0, f"{command}\n{errors.read()[-3000:]}"
    return Timed(seconds, peaks[0] // 10**6, peaks[1] // 10**6, output)


def _in_this_process(command, cwd=".", env=()):
    """Runs a Python program for a tiny run, where importing torch again would be nearly all the time."""
    words = [word for word in command if word not in (sys.executable, "-P")]
    is_code = words[0] == "-c"
    began = time.perf_counter()
    with (
        chdir(cwd),
        mock.patch.dict(os.environ, env),
        mock.patch.object(sys, "argv", ["-c", *words[2:]] if is_code else words),
        redirect_stdout(io.StringIO()) as output,
    ):
        try:
            if is_code:
                exec(words[1], {"__name__": "__main__"})
            else:
                runpy.run_path(words[0], run_name="__main__")
        except SystemExit as end:
            assert not end.code, command
    return Timed(time.perf_counter() - began, 0, 0, output.getvalue())


def _text(cell):
    if isinstance(cell, int):
        return f"{cell:,}"
    if isinstance(cell, float):
        return f"{cell:,.1f}" if cell >= 10 else f"{cell:.2f}"
    return cell


def row(*cells):
    """Prints a row of a Markdown table."""
    print("| " + " | ".join(map(_text, cells)) + " |", flush=True)


def header(*names):
    """Begins a Markdown table."""
    print()
    row(*names)
    print("|" + "---|" * len(names))


def warm(folder):
    """Settles earlier writes, and brings a folder into the page cache."""
    if TINY:
        return
    os.sync()
    for path in {path.resolve() for path in Path(folder).rglob("*.*")}:
        if path.is_file():
            path.read_bytes()


def scratch():
    return tempfile.TemporaryDirectory(prefix="mtcnn-benchmark-")


def linked_celeba(sample, folder, count):
    """CelebA of any size: a sample's photos and rows, linked under many names."""
    count = min(count, 10) if TINY else count
    (folder / "img_celeba").mkdir(parents=True)
    for kind in ("bbox", "landmarks"):
        _, columns, *rows = next(sample.rglob(f"list_{kind}_celeba.txt")).read_text().splitlines()
        named = (f"{at:07d}.jpg {rows[at % len(rows)].split(maxsplit=1)[1]}" for at in range(count))
        (folder / f"list_{kind}_celeba.txt").write_text("\n".join([str(count), columns, *named]))
    photos = next(sample.rglob("img_celeba")).resolve()
    targets = [str(photos / row.split()[0]) for row in rows]
    for at in range(count):
        os.symlink(targets[at % len(targets)], f"{folder}/img_celeba/{at:07d}.jpg")
    return folder
