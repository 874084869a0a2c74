"""Measures of a segmentation or a clustering against the truth, on plain arrays.

A segmentation is one label a row, in time order; a new segment starts wherever the label changes.
A measure that is undefined, such as precision with no boundary found, is NaN.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

# The first paper's rules for which clusters count, and when one stands for a person.
MIN_TRACKLETS = 10
MIN_IN_A_SCENE = 2
PURE_SHARE = 0.7
LARGE_CLUSTER = 200
PURE_SHARE_IF_LARGE = 0.6


class Retrieval(NamedTuple):
    precision: float
    recall: float
    f: float


class _Cells(NamedTuple):
    """The cells of a contingency table that are not empty."""

    truth: Int[np.ndarray, " cell"]
    guess: Int[np.ndarray, " cell"]
    rows: Int[np.ndarray, " cell"]


def segments(labels: ArrayLike) -> Int[np.ndarray, " row"]:
    """Number the runs of equal labels from 0."""
    codes = _codes(labels)
    return np.cumsum(np.diff(codes, prepend=codes[:1]) != 0)


def pk(truth: ArrayLike, guess: ArrayLike, window: int | None = None) -> float:
    """How often the two disagree on whether rows `window` apart share a segment.

    The window defaults to half the mean length of a true segment.
    """
    true_count, guess_count = _boundaries_in_windows(truth, guess, window)
    return _mean((true_count > 0) != (guess_count > 0))


def window_diff(truth: ArrayLike, guess: ArrayLike, window: int | None = None) -> float:
    """How often the two disagree on the number of boundaries between rows `window` apart."""
    true_count, guess_count = _boundaries_in_windows(truth, guess, window)
    return _mean(true_count != guess_count)


def s2(truth: ArrayLike, guess: ArrayLike) -> float:
    """Pk averaged over windows of the shortest, the mean and the longest true segment."""
    lengths = np.bincount(segments(truth))
    windows = np.minimum([lengths.min(), round(lengths.mean()), lengths.max()], max(lengths.sum() - 1, 1))
    return float(np.mean([pk(truth, guess, window) for window in windows]))


def segment_purity(truth: ArrayLike, guess: ArrayLike) -> float:
    """SP2: the share of found segments that lie wholly within one true segment."""
    return _mean(np.bincount(_contingency(segments(truth), segments(guess)).guess) == 1)


def coverage_overflow(truth: ArrayLike, guess: ArrayLike) -> tuple[float, float]:
    """Equations 12 and 13 of the second paper, each averaged over true segments by their length."""
    cells = _contingency(segments(truth), segments(guess))
    true_size, guess_size = np.bincount(cells.truth, cells.rows), np.bincount(cells.guess, cells.rows)
    outside = np.bincount(cells.truth, guess_size[cells.guess] - cells.rows)
    padded = np.pad(true_size, 1)
    overflow = np.clip(outside / np.maximum(padded[:-2] + padded[2:], 1), 0, 1)
    coverage = _largest(cells.truth, cells.rows).sum() / true_size.sum()
    return float(coverage), float(overflow @ true_size / true_size.sum())


def f_scene(truth: ArrayLike, guess: ArrayLike) -> float:
    """The harmonic mean of coverage and one minus overflow."""
    coverage, overflow = coverage_overflow(truth, guess)
    return _harmonic_mean(coverage, 1 - overflow)


def boundary_scores(truth: ArrayLike, found: ArrayLike, tolerance: float) -> Retrieval:
    """Precision and recall of boundary positions. One counts if any of the other kind is within tolerance."""
    true_at, found_at = np.sort(np.asarray(truth, float)), np.sort(np.asarray(found, float))
    precision, recall = _mean(_near(found_at, true_at, tolerance)), _mean(_near(true_at, found_at, tolerance))
    return Retrieval(precision, recall, _harmonic_mean(precision, recall))


def transition_hits(first: ArrayLike, last: ArrayLike, cuts: ArrayLike, tolerance: float = 2) -> int:
    """How many true transitions, each a range of frames, can claim a cut of their own."""
    free = np.sort(np.asarray(cuts))
    hits = unclaimed = 0
    for low, high in sorted(zip(np.asarray(first), np.asarray(last), strict=True)):
        unclaimed = max(unclaimed, int(np.searchsorted(free, low - tolerance)))
        if unclaimed < len(free) and free[unclaimed] <= high + tolerance:
            hits, unclaimed = hits + 1, unclaimed + 1
    return hits


def retrieval(hits: float, true: float, found: float) -> Retrieval:
    precision, recall = _ratio(hits, found), _ratio(hits, true)
    return Retrieval(precision, recall, _harmonic_mean(precision, recall))


def transition_scores(first: ArrayLike, last: ArrayLike, cuts: ArrayLike, tolerance: float = 2) -> Retrieval:
    """Equations 10 and 11 of the second paper."""
    return retrieval(transition_hits(first, last, cuts, tolerance), np.size(first), np.size(cuts))


def adjusted_rand(truth: ArrayLike, guess: ArrayLike) -> float:
    """Hubert and Arabie's index. Rows with no truth are left out; those with no guess form a cluster."""
    true_codes, guess_codes = _known(truth, guess)
    cells = _contingency(true_codes, guess_codes + 1)
    together = _pairs(cells.rows)
    in_truth, in_guess = (_pairs(np.bincount(side, cells.rows)) for side in (cells.truth, cells.guess))
    chance = _ratio(in_truth * in_guess, _pairs(np.array([len(true_codes)])))
    return _ratio(together - chance, (in_truth + in_guess) / 2 - chance)


def identity_accuracy(truth: ArrayLike, guess: ArrayLike) -> float:
    """The share of rows that are right when ids are paired one to one. A row with no guess is wrong."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    true_codes, guess_codes = _known(truth, guess)
    cells = _contingency(true_codes[guess_codes >= 0], guess_codes[guess_codes >= 0])
    if len(cells.rows) == 0:
        return _ratio(0, len(true_codes))
    # Each true id may also stay unpaired, by taking a column of its own. Weights must not be zero.
    ids = np.arange(cells.truth.max() + 1)
    at = np.r_[cells.truth, ids], np.r_[cells.guess, cells.guess.max() + 1 + ids]
    weights = csr_array((np.r_[cells.rows + 1, np.ones(len(ids))], at))
    rows, columns = min_weight_full_bipartite_matching(weights, maximize=True)
    return float((weights[rows, columns] - 1).sum() / len(true_codes))


def purity_and_coverage(truth: ArrayLike, guess: ArrayLike, scene: ArrayLike) -> tuple[float, float, int]:
    """The first paper's cluster purity and person coverage, and the number of clusters that it selects."""
    person, cluster, scenes = _known(truth, guess, scene)
    person_size = np.bincount(person)
    person, cluster, scenes = (codes[cluster >= 0] for codes in (person, cluster, scenes))
    size = np.bincount(cluster)
    in_scenes = _contingency(scenes + 1, cluster)
    selected = (size >= MIN_TRACKLETS) & (_largest(in_scenes.guess, in_scenes.rows) >= MIN_IN_A_SCENE)
    cells = _contingency(person, cluster)
    needed = np.where(size >= LARGE_CLUSTER, PURE_SHARE_IF_LARGE, PURE_SHARE)
    # The shares are above a half, so a cluster stands for at most one person.
    stands_for = selected[cells.guess] & (cells.rows / size[cells.guess] >= needed[cells.guess])
    covered = np.isin(np.flatnonzero(person_size >= MIN_TRACKLETS), cells.truth[stands_for])
    return _ratio(stands_for.sum(), selected.sum()), _mean(covered), int(selected.sum())


def _codes(labels: ArrayLike) -> Int[np.ndarray, " row"]:
    """Labels of any type numbered from 0, and -1 where missing."""
    if isinstance(labels, pd.Series):
        return pd.factorize(labels)[0]
    # A list of names with a NaN among them must not turn into an array of text.
    return pd.factorize(np.asarray(labels, dtype=object if isinstance(labels, list) else None))[0]


def _known(truth: ArrayLike, *others: ArrayLike) -> list[Int[np.ndarray, " row"]]:
    codes = [_codes(labels) for labels in (truth, *others)]
    _check_lengths(*codes)
    return [column[codes[0] >= 0] for column in codes]


def _check_lengths(*columns: np.ndarray) -> None:
    if len({len(column) for column in columns}) > 1:
        raise ValueError(f"need one label a row, but the lengths are {[len(column) for column in columns]}")


def _contingency(truth: Int[np.ndarray, " row"], guess: Int[np.ndarray, " row"]) -> _Cells:
    _check_lengths(truth, guess)
    width = guess.max(initial=0) + 1
    cell, keys = pd.factorize(truth * width + guess)
    return _Cells(keys // width, keys % width, np.bincount(cell))


def _boundaries_in_windows(
    truth: ArrayLike, guess: ArrayLike, window: int | None
) -> tuple[Int[np.ndarray, " window"], Int[np.ndarray, " window"]]:
    true_ids, guess_ids = segments(truth), segments(guess)
    _check_lengths(true_ids, guess_ids)
    if window is None:
        window = max(2, round(len(true_ids) / (true_ids.max(initial=0) + 1) / 2))
    if window < 1:
        raise ValueError(f"the window must be at least 1, not {window}")
    return true_ids[window:] - true_ids[:-window], guess_ids[window:] - guess_ids[:-window]


def _near(at: Float[np.ndarray, " n"], to: Float[np.ndarray, " m"], reach: float) -> Bool[np.ndarray, " n"]:
    return np.searchsorted(to, at - reach - 1e-9) < np.searchsorted(to, at + reach + 1e-9)


def _largest(group: Int[np.ndarray, " n"], values: Int[np.ndarray, " n"]) -> Int[np.ndarray, " group"]:
    largest = np.zeros(group.max(initial=-1) + 1, int)
    np.maximum.at(largest, group, values)
    return largest


def _pairs(counts: np.ndarray) -> float:
    return float(counts @ (counts - 1.0) / 2)


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else np.nan


def _mean(flags: np.ndarray) -> float:
    return _ratio(flags.sum(), len(flags))


def _harmonic_mean(one: float, other: float) -> float:
    return 0.0 if one == 0 or other == 0 else 2 * one * other / (one + other)
