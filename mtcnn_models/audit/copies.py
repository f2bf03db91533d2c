"""Copies of one photo: proposed by their embeddings, and confirmed by their pixels."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from mtcnn_data.records.faces.kind import ALIGNED
from mtcnn_models.audit.faces import Faces, pictures_of
from mtcnn_models.audit.neighbours import nearest
from mtcnn_models.audit.pixels import likeness, thumbnail
from mtcnn_models.facenet.template import template_of

_NEIGHBOURS = 4  # the face itself among them
_LEAST_LIKENESS = 0.94  # copies have 0.96 or more, and few other photos of a person reach 0.9
_PAIRS_AT_ONCE = 1000
_ROUND_SHARE = 0.01  # the pairs in a round, as a share of the faces
_LEAST_YIELD = 0.002


def copy_groups(faces: Faces) -> np.ndarray:
    """(N,) numbers, which are equal for copies of one photo."""
    count = len(faces.vectors)
    pairs = _candidates(faces.vectors)
    # Poor faces all have much the same embedding, so their pairs would crowd out the others.
    is_poor = ~faces.usable[pairs].any(axis=1)
    a, b = np.concatenate([_confirmed(faces, pairs[is_poor]), _confirmed(faces, pairs[~is_poor])]).T
    return connected_components(coo_array((np.ones(len(a), bool), (a, b)), (count, count)), directed=False)[1]


def _confirmed(faces: Faces, pairs: np.ndarray) -> np.ndarray:
    """The copies among (P, 2) pairs, of which the most similar come first.

    No cosine is fixed, since each embedder has its own scale. Rounds are tried until one holds next to no copy.
    """
    copies = [pairs[:0]]
    step = max(_PAIRS_AT_ONCE, int(_ROUND_SHARE * len(faces.vectors)))
    for start in range(0, len(pairs), step):
        tried = pairs[start : start + step]
        copies.append(tried[likenesses(faces, tried) >= _LEAST_LIKENESS])
        if len(copies[-1]) < _LEAST_YIELD * step:
            break
    return np.concatenate(copies)


def likenesses(faces: Faces, pairs: np.ndarray) -> np.ndarray:
    """The (P,) likeness in pixels of (P, 2) indices of faces."""
    templates = [template_of([dataset]) for dataset in faces.datasets]
    datasets = faces.rows["dataset"].to_numpy()
    aligned = faces.rows[ALIGNED].to_numpy()
    scores = []
    for start in range(0, len(pairs), _PAIRS_AT_ONCE):
        batch = pairs[start : start + _PAIRS_AT_ONCE]
        thumbnails = {
            face: thumbnail(picture, templates[datasets[face]] if aligned[face] and len(set(templates)) > 1 else None)
            for face, picture in pictures_of(faces, batch.ravel()).items()
        }
        scores += [likeness(thumbnails[a], thumbnails[b]) for a, b in batch.tolist()]
    return np.array(scores, np.float32)


def _candidates(vectors: np.ndarray) -> np.ndarray:
    """(P, 2): each face with its nearest neighbours, each pair once, the most similar first."""
    neighbours, cosines = nearest(vectors, vectors, _NEIGHBOURS)
    own = np.broadcast_to(np.arange(len(vectors))[:, None], neighbours.shape)
    real = (neighbours != own) & np.isfinite(cosines)
    pairs = np.sort(np.stack([own[real], neighbours[real]], axis=1), axis=1)
    _, distinct = np.unique(pairs[:, 0] * len(vectors) + pairs[:, 1], return_index=True)
    return pairs[distinct[np.argsort(-cosines[real][distinct], kind="stable")]]
