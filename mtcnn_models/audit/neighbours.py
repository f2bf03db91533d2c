"""The nearest neighbours of unit vectors: exactly among thousands, and with faiss among more."""

import numpy as np
import torch

_MOST_EXACT_PAIRS = 10**9
_FEWEST_INDEXED = 5_000  # fewer vectors make too few cells to save anything
_PAIRS_AT_ONCE = 20_000_000
_ROWS_AT_ONCE = 50_000
_CELL_ROWS = 400
_TRAINING_ROWS = 40  # for each cell, the least that faiss asks for
_PROBED_CELLS = 8
_MOST_FEATURES = 128  # longer vectors are indexed by their principal components


def nearest(queries: np.ndarray, vectors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each of (Q, D) queries, the `count` most similar of (N, D) vectors, the best first.

    Returns:
        Their indices and their cosines, both (Q, K), where K is the smaller of `count` and N. Where the approximate
        search meets too few vectors, the rest have a cosine of minus infinity.
    """
    count = min(count, len(vectors))
    if len(queries) * len(vectors) <= _MOST_EXACT_PAIRS or len(vectors) < _FEWEST_INDEXED:
        return _exact(queries, vectors, count)
    return _approximate(queries, vectors, count)


def cosines(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The (N,) dot products of two (N, D) arrays, row by row."""
    return np.einsum("nd,nd->n", a, b)


def _exact(queries: np.ndarray, vectors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    indices = np.empty((len(queries), count), np.int64)
    scores = np.empty((len(queries), count), np.float32)
    step = max(1, _PAIRS_AT_ONCE // max(1, len(vectors)))
    for start in range(0, len(queries), step):
        block = slice(start, start + step)
        best = torch.from_numpy(queries[block] @ vectors.T).topk(count)
        indices[block] = best.indices.numpy()
        scores[block] = best.values.numpy()
    return indices, scores


def _approximate(queries: np.ndarray, vectors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Searches the few cells that lie nearest to each query. Cells keep their size, so time grows about as N does."""
    import faiss

    features = vectors.shape[1]
    cells = len(vectors) // _CELL_ROWS
    reduction = f"PCA{_MOST_FEATURES},L2norm," if features > _MOST_FEATURES else ""
    index = faiss.index_factory(features, f"{reduction}IVF{cells},Flat", faiss.METRIC_INNER_PRODUCT)
    faiss.extract_index_ivf(index).nprobe = _PROBED_CELLS
    index.train(vectors[np.random.default_rng(0).choice(len(vectors), cells * _TRAINING_ROWS, replace=False)])
    for start in range(0, len(vectors), _ROWS_AT_ONCE):
        index.add(vectors[start : start + _ROWS_AT_ONCE])
    indices = np.empty((len(queries), count), np.int64)
    scores = np.empty((len(queries), count), np.float32)
    for start in range(0, len(queries), _ROWS_AT_ONCE):
        block = slice(start, start + _ROWS_AT_ONCE)
        _, found = index.search(queries[block], count)
        exact = np.stack([cosines(queries[block], vectors[column]) for column in found.T], axis=1)
        exact[found < 0] = -np.inf
        order = np.argsort(-exact, axis=1, kind="stable")
        indices[block] = np.take_along_axis(found, order, axis=1)
        scores[block] = np.take_along_axis(exact, order, axis=1)
    return indices, scores
