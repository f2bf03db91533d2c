import numpy as np
import pytest

from mtcnn_models.audit import neighbours


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def test_the_exact_search_in_blocks_equals_a_full_sort(monkeypatch):
    monkeypatch.setattr(neighbours, "_PAIRS_AT_ONCE", 70)
    vectors = unit(np.random.default_rng(0).normal(size=(20, 8)))
    indices, cosines = neighbours.nearest(vectors[:10], vectors, 3)
    assert (indices == np.argsort(-vectors[:10] @ vectors.T)[:, :3]).all()
    assert np.allclose(cosines, -np.sort(-vectors[:10] @ vectors.T)[:, :3], atol=1e-6)
    assert neighbours.nearest(vectors, vectors[:2], 3)[0].shape == (20, 2)


@pytest.mark.parametrize("features", [32, 160])
def test_the_index_finds_near_copies_and_gives_their_true_cosines(monkeypatch, features):
    monkeypatch.setattr(neighbours, "_MOST_EXACT_PAIRS", 0)
    monkeypatch.setattr(neighbours, "_ROWS_AT_ONCE", 150)
    monkeypatch.delattr(neighbours, "_exact")
    random = np.random.default_rng(0)
    vectors = unit(random.normal(size=(5000, features)))
    copies = unit(vectors[::25] + 0.01 * random.normal(size=(200, features)))
    indices, cosines = neighbours.nearest(copies, vectors, 2)
    assert (indices[:, 0] == np.arange(0, 5000, 25)).all()
    assert np.allclose(cosines[:, 0], (copies * vectors[::25]).sum(axis=1), atol=1e-5)
