"""Seeded faults in the middle of a build, each followed by a rerun: faults.py SMALL_DISK [ROUNDS]

SMALL_DISK is a folder on a file system of 100 to 500 MB, such as a tmpfs, which this fills up.
Every round must end with the bytes of an unbroken build.
"""

import os
import random
import shutil
import socket
import socketserver
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import fsspec
import psutil
from common import BIN, TINY, header, row, scratch

from mtcnn_data import build
from mtcnn_data.demo.layouts import write_demo

import servers  # isort: skip
from support import tree, wait_for  # isort: skip

SETTINGS = {"size": 12, "negatives": 200}
FAULTS = ("killed worker", "killed parent", "full disk", "bad S3 requests", "killed parent on S3")
REFUSAL = b"HTTP/1.1 503 Slow Down\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


class Proxy(socketserver.BaseRequestHandler):
    """Before our own S3 server: refuses a share of the requests, or cuts them or their answers part-way."""

    def handle(self):
        server = self.server
        fate = server.rng.choice(["refuse", "cut request", "cut answer"]) if server.rng.random() < server.share else ""
        with suppress(OSError), socket.create_connection(("127.0.0.1", server.upstream)) as upstream:
            if fate == "refuse":
                self.request.recv(1 << 16)
                self.request.sendall(REFUSAL)
                return
            threading.Thread(
                target=self.relay, args=(self.request, upstream, fate == "cut request"), daemon=True
            ).start()
            self.relay(upstream, self.request, fate == "cut answer")

    def relay(self, source, target, cut):
        left = int(10 ** self.server.rng.uniform(1, 5)) if cut else 1 << 60
        with suppress(OSError):
            while left > 0 and (data := source.recv(min(left, 1 << 16))):
                target.sendall(data)
                left -= len(data)
        for end in (source, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


def broken_run(fault, source, out, rng, proxy, replace):
    """Gives the exit status. The fault strikes at a random time after the staging has begun."""
    flags = [word for name, value in SETTINGS.items() for word in (f"--{name}", str(value))]
    if replace:
        flags.append("--overwrite")
    workers = "2" if fault == "killed worker" or rng.random() < 0.3 else "1"
    proxy.share = rng.uniform(0.02, 0.3) if fault == "bad S3 requests" else 0
    command = [BIN / "mtcnn-data", "build", source, *flags, "--out", out, "--workers", workers]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    filesystem, children = fsspec.url_to_fs(out, use_listings_cache=False)[0], []
    if fault != "bad S3 requests":
        stages = ["plan.json", "*/receipts/*", "ready.json"]
        stage = rng.choice(stages[:2] if fault == "killed worker" else stages)
        wait_for(lambda: process.poll() is not None or filesystem.glob(f"{out}/.staging/crops-12/{stage}"))
        time.sleep(rng.uniform(0, 0.4 if stage == "plan.json" else 0.02))
        with suppress(psutil.Error, OSError, IndexError):
            children = process.children()
            if fault == "full disk":
                with open(f"{out}.filler", "wb") as filler:
                    os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(out).free)
            elif fault == "killed worker":
                rng.choice([child for child in children if "resource_tracker" not in " ".join(child.cmdline())]).kill()
            else:
                process.kill()
    errors = process.communicate(timeout=300)[1]
    assert "Traceback" not in errors, errors
    wait_for(lambda: not any(child.is_running() and child.status() != "zombie" for child in children), 20)
    proxy.share = 0
    return process.returncode


def files(out):
    """Each file's name and checksum, but for the cached hashes of photos, which are no part of the dataset."""
    return {(name, digest) for name, digest in tree(out).items() if not name.endswith(".photos")}


def main(small_disk, rounds="100"):
    with scratch() as name, servers.moto() as port, socketserver.ThreadingTCPServer(("127.0.0.1", 0), Proxy) as proxy:
        proxy.upstream, proxy.share, proxy.rng, proxy.daemon_threads = port, 0, random.Random(0), True
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        os.environ |= servers.s3_environment(proxy.server_address[1])
        work, s3 = Path(name), fsspec.filesystem("s3", use_listings_cache=False)
        source = write_demo(work, 5 if TINY else 100)
        tried, stopped = Counter(), Counter()
        build(source, out=work / "unbroken", workers=1, **SETTINGS)
        s3.mkdir("bucket")
        for seed in range(int(rounds)):
            fault, rng = FAULTS[seed % len(FAULTS)], random.Random(seed)
            proxy.rng, replace = random.Random(seed), rng.random() < 0.4
            out = "s3://bucket/out" if "S3" in fault else f"{small_disk if fault == 'full disk' else work}/mtcnn-out"
            if replace:
                build(source, out=out, size=12, workers=1)
            tried[fault] += 1
            stopped[fault] += broken_run(fault, source, out, rng, proxy, replace) != 0
            Path(f"{out}.filler").unlink(missing_ok=True)
            build(source, out=out, workers=1, overwrite=replace, **SETTINGS)
            if "S3" in fault:
                s3.get(f"{out}/", str(copy := work / "copy"), recursive=True)
                s3.rm(out, recursive=True)
                out = copy
            wrong = files(out) ^ files(work / "unbroken")
            assert not wrong, f"round {seed}, {fault}: {wrong}"
            shutil.rmtree(out)
        header("Fault", "Rounds", "Stopped the build", "Same bytes after the rerun")
        for fault, count in tried.items():
            row(fault, count, stopped[fault], count)
        proxy.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
