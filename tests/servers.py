"""Servers on 127.0.0.1, for the tests and the benchmarks."""

import os
import socket
import subprocess
import sys
import threading
from base64 import b64decode
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock
from urllib.parse import parse_qs, unquote

import psutil
from support import BIN, free_port, wait_for

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def started(*command, port=None, **options):
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
    try:
        if port:
            wait_for(lambda: listens(port))
        yield process
    finally:
        for member in [*process.children(recursive=True), process] if process.poll() is None else ():
            member.kill()
        process.wait()


def s3_environment(port):
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "dummy-key",
        "AWS_SECRET_ACCESS_KEY": "dummy-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


@contextmanager
def moto():
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port := free_port()]
    with started(*command, port=port, env=os.environ | {"MOTO_S3_DEFAULT_MAX_KEYS": "50"}):  # so that lists have pages
        yield port


@contextmanager
def scheduler(**environment):
    flags = [*LOOPBACK, "--port", port := free_port()]
    with started(BIN / "dask", "scheduler", *flags, port=port, env=os.environ | environment):
        yield f"tcp://127.0.0.1:{port}"


def workers(address, count=2, **environment):
    flags = [*LOOPBACK, "--nworkers", count, "--nthreads", 1]
    return started(BIN / "dask", "worker", address, *flags, env=os.environ | environment)


@contextmanager
def s3_bucket():
    """An s3fs client of a new moto server, which has a bucket named `bucket`. The product's clients go there too."""
    import fsspec

    with moto() as port, mock.patch.dict(os.environ, s3_environment(port)):
        fsspec.get_filesystem_class("s3").clear_instance_cache()  # a cached client would know an earlier port
        filesystem = fsspec.filesystem("s3", use_listings_cache=False)
        filesystem.mkdir("bucket")
        yield filesystem
        filesystem.clear_instance_cache()


class _Files(SimpleHTTPRequestHandler):
    """Python's file server, which ignores Range, with the options of `web`."""

    def do_GET(self):
        server, (path, _, query) = self.server, self.path.partition("?")
        server.requests.append((unquote(path), self.headers["Range"]))
        login = b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        if (parse_qs(query), login) != (parse_qs(server.query), server.login):
            self.send_error(401)
        elif server.failures.get(path):
            self.send_error(server.failures[path].pop())
        elif server.ranges and self.headers["Range"] and os.path.isfile(self.translate_path(path)):
            self.send_part(Path(self.translate_path(path)).read_bytes())
        else:
            with suppress(ConnectionError):  # the client had read enough
                super().do_GET()

    def send_part(self, data):
        first, last = self.headers["Range"].removeprefix("bytes=").split("-")
        part = data[int(first) : int(last or len(data)) + 1]
        self.send_response(206 if part else 416)
        span = f"{first}-{int(first) + len(part) - 1}" if part else "*"
        self.send_header("Content-Range", f"bytes {span}/{len(data)}")
        self.send_header("Content-Length", len(part))
        self.end_headers()
        self.wfile.write(part)

    def log_message(self, *_):
        pass


@contextmanager
def web(folder, ranges=True, query="", login=""):
    """Serves a folder from a thread, to requests that carry this query and this `user:password`.

    The server notes (path, Range) in `requests`, and first answers a path with the statuses in `failures[path]`.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Files, directory=folder)) as server:
        vars(server).update(ranges=ranges, query=query, login=login, requests=[], failures={})
        server.host = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
