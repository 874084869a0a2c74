"""The second paper's re-identification: Equations 6 to 9 and the spatial location graph."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, Int
from scipy.optimize import linear_sum_assignment

from entscene.models.runtime import bucket
from entscene.models.story.paper import THRESHOLD

DEPTH_RANGE = (10, 1000)  # the paper's depth maps are in centimetres
CELLS_AT_ONCE = 2**20

Rows = Int[np.ndarray, " row"]


def graph_points(detections: pd.DataFrame) -> Float[np.ndarray, "row 3"]:
    """Points between which the Euclidean distance is Equation 9: pixels across, depth units ahead."""
    depth = detections["depth"]
    depth = depth.fillna(depth.groupby([detections["shot"], detections["frame"]]).transform("median"))
    centres = (detections[["x1", "y1"]].to_numpy() + detections[["x2", "y2"]].to_numpy()) / 2
    return np.column_stack([centres, (100 * depth).clip(*DEPTH_RANGE).fillna(0)])


@jax.jit
@jax.vmap
def subgraph_difference(points: Float[Array, "2 node 3"], labels: Int[Array, "2 node"]) -> Float[Array, ""]:
    """How much the edges of two frames' first nodes differ, each from the closest to a node of its class."""
    edges = jnp.linalg.norm(points[:, 1:] - points[:, :1], axis=-1)
    alike = (labels[0, 1:, None] == labels[1, 1:]) & (labels[1, 1:] >= 0)
    gaps = jnp.where(alike, abs(edges[0, :, None] - edges[1]), jnp.inf).min(axis=1)
    shared = alike.any(axis=1)
    # Two objects alone in a frame have the same graph, so nearness in the picture breaks ties.
    tie_break = 1e-3 * jnp.linalg.norm(points[0, 0] - points[1, 0])
    return jnp.where(shared, gaps, 0).sum() / shared.sum(dtype=gaps.dtype).clip(1) + tie_break


def pair_differences(
    detections: pd.DataFrame, pairs: Int[np.ndarray, "pair 2"]
) -> Float[np.ndarray, " pair"]:
    frames = detections.groupby(["shot", "frame"])["label"]
    size, within = frames.transform("size").to_numpy(), frames.cumcount().to_numpy()
    node = np.arange(bucket(int(size.max()), 16))
    points, labels = graph_points(detections).astype(np.float32), detections["label"].to_numpy(np.int32)
    batch = max(CELLS_AT_ONCE // len(node) ** 2, 1)
    differences = []
    for first in range(0, len(pairs), batch):
        rows = np.resize(pairs[first : first + batch], (batch, 2, 1))
        graph = rows - within[rows] + (within[rows] + node) % size[rows]
        differences.append(subgraph_difference(points[graph], np.where(node < size[rows], labels[graph], -1)))
    return np.concatenate(differences)[: len(pairs)]


def choose_references(detections: pd.DataFrame, contexts: np.ndarray | None) -> list[tuple[Rows, Rows]]:
    """Pair each frame's objects of a class with those of the most similar earlier frame that has any."""
    context, label = detections["context"].to_numpy(), detections["label"].to_numpy()
    fullest: dict[tuple[int, int], Rows] = {}
    has_class = np.zeros((label.max() + 1, context.max() + 1), bool)
    steps, similarity, compared = [], np.zeros(0), -1
    groups = detections.groupby(["shot", "frame", "label"]).ngroup().to_numpy()
    order = groups.argsort(kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        kind, here = label[rows[0]], context[rows[0]]
        earlier = fullest.get((kind, here), rows[:0])
        if len(rows) >= len(earlier):
            fullest[kind, here] = rows
        if len(earlier) == 0 and contexts is not None:
            if compared != here:
                similarity, compared = contexts[: has_class.shape[1]] @ contexts[here], here
            candidates = np.where(has_class[kind], similarity, -1)
            if candidates.max() > THRESHOLD:
                earlier = fullest[kind, int(candidates.argmax())]
        has_class[kind, here] = True
        steps.append((rows, earlier))
    return steps


def paper_objects(detections: pd.DataFrame, contexts: Float[np.ndarray, "context _"] | None = None) -> Rows:
    """Each detection's object, given detections as `layout.identify` takes them, with a `context` each.

    The dot products of `contexts` are Equation 5. Without them, only equal contexts are similar.
    """
    steps = choose_references(detections, contexts)
    pairs = [(row, other) for rows, earlier in steps for row in rows for other in earlier]
    ids = np.arange(len(detections))
    if pairs:
        differences = pair_differences(detections, np.array(pairs))
        ends = np.cumsum([len(rows) * len(earlier) for rows, earlier in steps])
        for (rows, earlier), cost in zip(steps, np.split(differences, ends[:-1]), strict=True):
            now, before = linear_sum_assignment(cost.reshape(len(rows), len(earlier)))
            ids[rows[now]] = ids[earlier[before]]
    return ids
