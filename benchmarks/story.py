"""Accuracy, calibration and speed of `lsu` and `reid`.

python benchmarks/story.py [scenes] [refit] [groups] [objects] [depth] [speed]
"""

import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy.optimize import minimize
from timing import DATA, show

import entscene
from entscene.features.object_table import read_detections
from entscene.inference.measures import f_scene, identity_accuracy, segments
from entscene.models import partition
from entscene.models.reid.geometry import back_project
from entscene.models.reid.paper import graph_points
from entscene.models.story import grouping, model, posterior

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))
from synthetic_sets import episode, room, shuffle_views  # noqa: E402

SETS = ("rai", "bbc", "ovsd")


def videos(*sets):
    return [dict(np.load(path)) for name in sets for path in sorted(DATA.glob(f"shot-features/{name}_*.npz"))]


def inputs(video):
    blocks = {name: video[name] for name in ("place", "colour") if name in video}
    return blocks, video["last_frame"] - video["first_frame"] + 1.0


def show_calibration(title, prob, outcome, edges):
    bins = pd.DataFrame({"mean stated": prob, "observed": outcome}).groupby(pd.cut(prob, [-1e-9, *edges, 1]))
    names = [f"{low} to {high}" for low, high in itertools.pairwise([0, *edges, 1])]
    table = bins.mean().assign(count=bins.size())
    table.insert(0, "probability", [names[code] for code in table.index.codes])
    show(title, table)


def scenes():
    rows, results = [], []
    for name in SETS:
        row = {"set": name}
        for method in ("paper", "bayes"):
            found = [entscene.lsu(video, method=method).shots for video in videos(name)]
            row[method] = np.mean([f_scene(shots.true_scene, shots.scene) for shots in found])
        true = sum(segments(shots.true_scene).max() + 1 for shots in found)
        expected = round(sum(shots.boundary_prob.sum() for shots in found))
        rows.append(
            row | {"true": true, "expected": expected, "listed": sum(s.scene.nunique() for s in found)}
        )
        results += [shots.assign(starts=shots.true_scene.diff() != 0)[1:] for shots in found]
    show("F_scene, and numbers of scenes", rows)
    shots = pd.concat(results, ignore_index=True)
    show_calibration(
        "boundary_prob", shots.boundary_prob, shots.starts, [0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8]
    )


@jax.jit
@jax.value_and_grad
def surprise(values, scores, pace, count, true_segments):
    """Minus the log posterior of the labelled partition, at the prior's central rate."""
    constants, span = model.Constants(*values), true_segments.shape[1]
    weights = model.log_prior(pace, count, span, constants) + model.log_evidence(
        scores, count, span, constants
    )
    real = jnp.arange(len(scores))[:, None] < count
    weights = jnp.where(real, weights + constants.log_rate, jnp.where(jnp.arange(span) == 0, 0, -1e4))
    return (partition.log_total(weights) - (weights * true_segments).sum()) / jnp.sqrt(count)


def mean_f_scene(sets, constants):
    found = [(video, posterior.segment(*inputs(video), constants)) for video in videos(*sets)]
    return np.mean([f_scene(video["true_scene"], result.starts.cumsum()) for video, result in found])


def fit_constants(sets):
    cases = []
    for video in videos(*sets):
        size = 128 * (len(video["place"]) // 128 + 1)  # less padding than `lsu` uses, for speed
        scores, pace = jax.tree.map(lambda array, size=size: array[:size], posterior.prepare(*inputs(video)))
        lengths = np.bincount(segments(video["true_scene"]))
        true_segments = np.zeros((len(scores), 128), np.float32)
        true_segments[lengths.cumsum() - 1, lengths - 1] = 1
        cases.append((scores, pace, np.int32(lengths.sum()), true_segments))

    def total(values):
        parts = [surprise(values.astype(np.float32), *case) for case in cases]
        return tuple(np.sum(part, axis=0, dtype=float) for part in zip(*parts, strict=True))

    bounds = [(-5, 0), (0.1, 2), (0.3, 4), (0.01, 3), (-2, 2), (-1, 1)]
    best = minimize(total, [-2, 1, 1, 1, 0, 0], jac=True, bounds=bounds, tol=1e-6).x
    options = [model.Constants(*best.tolist(), cost) for cost in (2.0, 3.0, 5.0, 8.0, 1000.0)]
    return max(options, key=lambda constants: mean_f_scene(sets, constants))


def refit():
    rows = []
    for name in SETS:
        constants = fit_constants([other for other in SETS if other != name])
        rows.append({"left out": name, "its F_scene": mean_f_scene([name], constants)} | constants._asdict())
    show("Constants fitted to the other two sets", rows)


def groups():
    """There are no labels of places, but a scene's two halves are in one place and two videos are not."""
    rows = []
    for name in SETS:
        found = videos(name)
        vectors = grouping.embed({"place": np.vstack([video["place"] for video in found])})
        shots = pd.concat(pd.DataFrame({"video": n, "scene": v["true_scene"]}) for n, v in enumerate(found))
        by_scene = shots.reset_index(drop=True).groupby(["video", "scene"])["scene"]
        shots["half"] = (by_scene.cumcount() >= by_scene.transform("size").clip(8) // 2).to_numpy()
        halves = shots.groupby(["video", "scene", "half"]).ngroup().to_numpy()
        setups = grouping.find_setups(vectors)
        shots = shots.assign(setup=setups, place=grouping.find_places(vectors, setups, halves)[halves])
        long = shots.groupby(["video", "scene"]).filter(lambda scene: len(scene) >= 8)
        row = {
            "set": name,
            "halves joined": (long.groupby(["video", "scene"])["place"].nunique() == 1).mean(),
        }
        for unit in ("place", "setup"):
            row[f"{unit}s in several videos"] = (shots.groupby(unit)["video"].nunique() > 1).mean()
        rows.append(row)
    show("Places and set-ups", rows)


def accuracy(detections, **options):
    found = entscene.reid(detections, **options).detections.dropna(subset="true_object")
    return identity_accuracy(found.true_object, found.object)


def objects():
    rng, kitchen = np.random.default_rng(0), pd.read_csv(DATA / "kitchen/detections.csv")
    rows = []
    for method, depth in itertools.product(("layout", "paper"), (True, False)):
        table = kitchen if depth else kitchen.drop(columns="depth")
        shuffled = [accuracy(shuffle_views(rng, table), method=method) for _ in range(20)]
        row = {"method": method, "depth": depth, "as given": accuracy(table, method=method)}
        row["20 shuffles"] = f"{min(shuffled):.3f} to {max(shuffled):.3f}"
        rows.append(row | {"with images": accuracy(table, method=method, images=DATA / "kitchen/views")})
    show("Identity accuracy in the kitchen", rows)

    parts = [kitchen[kitchen.shot.isin(rng.choice(50, 25, replace=False))] for _ in range(20)]
    found = pd.concat(entscene.reid(part).detections.assign(part=n) for n, part in enumerate(parts))
    found = found.dropna(subset="true_object").reset_index(drop=True)
    usual = found.groupby(["part", "true_object"])["object"].transform(lambda names: names.mode()[0])
    show_calibration(
        "object_prob, in random halves", found.object_prob, found.object == usual, [0.6, 0.9, 0.99]
    )

    rows = []
    for name, options in {
        "12 objects of 4 classes": {},
        "the same, cameras all round": {"yaw_sd": 3},
        "6 identical objects": {"objects": 6, "classes": 1},
        "30 objects of 2 classes": {"objects": 30, "classes": 2},
    }.items():
        rooms = [room(rng, 60, **options) for _ in range(5)]
        flat = np.mean([accuracy(table.drop(columns="depth")) for table in rooms])
        rows.append(
            {"room": name, "with depth": np.mean([accuracy(table) for table in rooms]), "without": flat}
        )
    show("Simulated rooms, 60 views", rows)


def depth():
    """The paper's ablation: how the distance between two objects changes between views."""
    kitchen = read_detections(DATA / "kitchen/detections.csv")
    boxes = kitchen.static.assign(name=kitchen.table.frame["true_object"]).dropna(subset="name")
    rows = []
    for name, points in {
        "pixels (Equation 7)": graph_points(boxes)[:, :2],
        "pixels and depth (Equation 9)": graph_points(boxes),
        "back-projected": back_project(boxes, boxes["depth"].to_numpy()),
    }.items():
        seen = boxes[["shot", "name"]].assign(point=list(points))
        pairs = seen.merge(seen, on="shot").query("name_x < name_y")
        pairs["distance"] = np.linalg.norm(np.stack(pairs.point_x - pairs.point_y), axis=1)
        both = pairs.merge(pairs, on=["name_x", "name_y"], suffixes=("", "_again")).query("shot < shot_again")
        change = 2 * abs(both.distance - both.distance_again) / (both.distance + both.distance_again)
        rows.append({"distance": name, "mean relative change": change.mean(), "median": change.median()})
    show("Depth ablation", rows)


def timed(name, command, table, folder):
    getattr(entscene, command)(table)
    start = time.perf_counter()
    getattr(entscene, command)(table)
    row = {"input": name, "Python, s": f"{time.perf_counter() - start:.2f}"}
    program = (
        "import os, sys; from entscene.cli import main; main(sys.argv[1:]); print(sum(os.times()[:2]), "
        "*[line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line])"
    )
    start = time.perf_counter()
    arguments = [sys.executable, "-c", program, command, table, "--out", folder / "out"]
    cpu, peak = subprocess.run(arguments, capture_output=True, check=True).stdout.split()[-2:]
    seconds = f"{time.perf_counter() - start:.1f}"
    return row | {"command, s": seconds, "its CPU, s": f"{float(cpu):.1f}", "peak, MB": int(peak) // 1024}


def speed():
    rng, rows = np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for count in (500, 10_000):
            shots = episode(rng, [10] * (count // 10), width=512)
            np.savez(folder / "shots.npz", **shots, colour=shots["place"][:, :256] ** 2)
            rows.append(timed(f"lsu, {count:,} shots", "lsu", folder / "shots.npz", folder))
        for views, frames in ((50, 1), (16_000, 1), (160, 100)):
            table = room(rng, views, frames)
            table.to_csv(folder / "boxes.csv", index=False)
            name = f"reid, {len(table):,} detections in {views:,} shots"
            rows.append(timed(name, "reid", folder / "boxes.csv", folder))
    show("Speed once compiled (Linux)", rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (scenes, refit, groups, objects, depth, speed)}
    for name in sys.argv[1:] or parts:
        if name != "speed" and not DATA.is_dir():
            print(f"Skipping {name}: no real data in {DATA}; set ENTSCENE_SHARED")
        else:
            parts[name]()
