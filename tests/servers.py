"""Servers on 127.0.0.1, for the tests and the benchmarks."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager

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
