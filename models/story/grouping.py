"""Camera set-ups and places that recur, by average linkage at thresholds relative to the videos' spread."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from entscene.models.story.descriptors import BLOCK_WEIGHTS, Block, directions, unit_rows

SETUP_DISTANCE = 0.4  # as a share of the mean squared distance between shots
LEAST_SPREAD = 0.3  # so that a clip from one camera is not split by its noise
SAME_PLACE_COSINE = 0.6
SHARED_SETUPS = 0.25
LARGEST_PART = 3000

Indices = Int[np.ndarray, " item"]


def embed(blocks: Mapping[str, Block]) -> Block:
    """Centred vectors whose squared distances average one, or less where the shots hardly differ."""
    total = sum(BLOCK_WEIGHTS[name] for name in blocks)
    parts = []
    for name, block in blocks.items():
        centred = directions(block)
        centred -= centred.mean(axis=0)
        spread = max(2 * float(np.square(centred).sum(axis=1).mean()), LEAST_SPREAD)
        parts.append(centred * (BLOCK_WEIGHTS[name] / total / spread) ** 0.5)
    return np.hstack(parts)


def split(vectors: Block, rows: Indices) -> Iterator[Indices]:
    """Parts small enough for linkage, cut across the main axis at the widest gap near the middle."""
    if len(rows) <= LARGEST_PART:
        yield rows
        return
    centred = vectors[rows] - vectors[rows].mean(axis=0)
    along = centred @ centred[0]
    for _ in range(5):  # power iteration: a rough axis will do
        along = centred @ unit_rows((along @ centred)[None])[0]
    order, quarter = np.argsort(along, kind="stable"), len(rows) // 4
    cut = quarter + 1 + np.diff(along[order][quarter:-quarter]).argmax()
    yield from split(vectors, rows[order[:cut]])
    yield from split(vectors, rows[order[cut:]])


def group(vectors: Block, distances: Callable[[Indices], Float[np.ndarray, "item item"]]) -> Indices:
    """Clusters whose mean distance is below one, numbered as they first appear."""
    labels = np.zeros(len(vectors), int)
    for rows in split(vectors, np.arange(len(vectors))):
        labels[rows] = labels.max() + 1
        if len(rows) > 1:
            tree = linkage(squareform(distances(rows).clip(0), checks=False), "average")
            labels[rows] += fcluster(tree, 1, "distance")
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return first.argsort().argsort()[inverse]


def means(vectors: Block, labels: Indices) -> Block:
    members = sparse.csr_array((np.ones(len(labels), np.float32), (labels, np.arange(len(labels)))))
    return members @ vectors / members.sum(axis=1)[:, None]


def find_setups(vectors: Block) -> Indices:
    """Shots that show nearly the same picture."""

    def link(centres: Block, squares: Float[np.ndarray, " item"]) -> Indices:
        def distances(rows: Indices) -> Block:
            return (
                squares[rows, None] + squares[rows] - 2 * centres[rows] @ centres[rows].T
            ) / SETUP_DISTANCE

        return group(centres, distances)

    squares = np.square(vectors).sum(axis=1)
    setups = link(vectors, squares)
    if len(vectors) > LARGEST_PART:  # join the set-ups that the split tore apart
        setups = link(means(vectors, setups), means(squares[:, None], setups)[:, 0])[setups]
    return setups


def find_places(vectors: Block, setups: Indices, scenes: Indices) -> Indices:
    """Each scene's place. Scenes are in one place if they share set-ups or look alike on average."""
    looks = unit_rows(means(vectors, scenes), negligible=1e-4)
    usage = sparse.csr_array((1 / np.bincount(scenes)[scenes], (scenes, setups))).sqrt()

    def distances(rows: Indices) -> Block:
        by_look = (1 - looks[rows] @ looks[rows].T) / (1 - SAME_PLACE_COSINE)
        by_setups = (1 - (usage[rows] @ usage[rows].T).toarray()) / (1 - SHARED_SETUPS)
        return np.minimum(by_look, by_setups)

    return group(looks, distances)
