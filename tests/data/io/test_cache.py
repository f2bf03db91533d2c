import os
from pathlib import Path

import psutil
import pytest
import servers

from mtcnn_data import CropLoader
from mtcnn_data.io.cache import Cache
from mtcnn_data.store import reader

SHARD = bytes(range(250)) * 4


@pytest.fixture
def server(out, monkeypatch):
    monkeypatch.setattr(reader, "EXTENT_BYTES", 1 << 19)
    with servers.web(out) as server:
        server.url = f"http://{server.host}/manifests/crops-12"
        yield server


def fetched(server):
    """The length of each piece of a shard that has been requested."""
    spans = (span.removeprefix("bytes=").split("-") for path, span in server.requests if path.endswith(".tar"))
    return [int(last) + 1 - int(first) for first, last in spans if last != "0"]


def test_ranks_fetch_each_byte_about_once_within_the_limit(server, tmp_path):
    for rank in range(2):
        loader = CropLoader(server.url, rank=rank, world_size=2, cache=f"c{rank}", cache_bytes=3 << 20)
        list(loader)
        assert 0 < sum(path.stat().st_size for path in tmp_path.glob(f"c{rank}/*.extent")) <= 3 << 20
    assert 1 <= sum(fetched(server)) / (loader.items * 2048) < 1.1


def test_a_cache_is_reused_and_heals(server, tmp_path):
    def epoch():
        server.requests.clear()
        return sum(len(batch.rows) for batch in CropLoader(server.url, split="val", cache="c"))

    rows = epoch()
    assert epoch() == rows and not fetched(server)
    next(tmp_path.glob("c/*.extent")).write_bytes(b"spoilt")
    assert epoch() == rows and len(fetched(server)) == 1


def piece(cache, url, start):
    with cache.open(url, 0, start, start + 100) as file:
        return file.read()


def test_a_server_without_ranges_sends_each_shard_once(tmp_path):
    (tmp_path / "shard.tar").write_bytes(SHARD)
    with servers.web(tmp_path, ranges=False) as server:
        pieces = [piece(Cache("c", 10_000), f"http://{server.host}/shard.tar", at) for at in range(0, 1000, 100)]
    assert b"".join(pieces) == SHARD
    assert [span for _, span in server.requests] == ["bytes=0-0", None]


def test_eviction_drops_our_oldest_pieces_alone(tmp_path):
    (shard := tmp_path / "shard.tar").write_bytes(SHARD)
    (mine := tmp_path / "mine.extent").write_bytes(SHARD)
    os.utime(mine, (0, 0))
    cache = Cache(tmp_path, 350)
    for age, start in enumerate((0, 100, 200, 300)):
        with cache.open(str(shard), 0, start, start + 100) as file:
            os.utime(file.name, (age + 1, age + 1))
    kept = {path.read_bytes() for path in tmp_path.glob("*.extent")}
    assert kept == {SHARD, SHARD[100:200], SHARD[200:300], SHARD[300:400]}


def test_it_works_where_open_files_cannot_be_renamed_or_deleted(tmp_path, monkeypatch):
    """As on Windows."""

    def refusing(real):
        def call(path, *more, **options):
            if str(path) in (file.path for file in psutil.Process().open_files()):
                raise PermissionError(13, "The file is being used by another process", str(path))
            return real(path, *more, **options)

        return call

    (shard := tmp_path / "shard.tar").write_bytes(SHARD)
    monkeypatch.setattr(Path, "replace", refusing(Path.replace))
    monkeypatch.setattr(Path, "unlink", refusing(Path.unlink))
    cache = Cache("c", 150)
    with cache.open(str(shard), 0, 0, 100) as held:
        assert [piece(cache, str(shard), start) for start in (100, 200)] == [SHARD[100:200], SHARD[200:300]]
        cache.forget(str(shard), 0, 0)
        assert held.read() == SHARD[:100]
