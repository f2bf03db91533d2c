"""A build on a loopback Dask cluster against the local one, on the same cores: cluster.py BIG"""

import sys

import joblib
from common import BIN, TINY, header, row, scratch, timed
from distributed import Client

import servers  # isort: skip

cores = joblib.cpu_count()
with servers.scheduler() as address, servers.workers(address, cores), scratch() as out:
    with Client(address) as client:
        client.wait_for_workers(cores)
    header("Run", "Local, s", "Dask, s", "Ratio")
    for label in ["fresh workers"] if TINY else ["fresh workers", "warm workers"]:
        command = [BIN / "mtcnn-data", "build", f"{sys.argv[1]}/wider", "--size", 12, "--size", 24, "--overwrite"]
        local = timed(*command, "--out", f"{out}/local").seconds
        dask = timed(*command, "--out", f"{out}/dask", "--scheduler", address).seconds
        row(label, local, dask, dask / local)
