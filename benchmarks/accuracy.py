"""`fit` with default settings on real and semi-synthetic episodes, and its calibration.

python benchmarks/accuracy.py [casts] [peer] [episodes] [starts] [harder] [calibration]
"""

import sys
import time
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from timing import DATA, print_table, require_data

import entscene
from entscene.inference.diagnostics import rhat_and_ess
from entscene.inference.measures import adjusted_rand, f_scene, pk

EPISODES = [f"bbt_s01e0{number}" for number in (1, 2, 3, 4)]
BRIEF = {"chains": 2, "warmup": 150, "draws": 200, "progress": False}


def episode(name):
    with np.load(DATA / "episodes" / f"{name}.npz") as arrays:
        return pd.DataFrame(
            {key: list(values) if values.ndim > 1 else values for key, values in arrays.items()}
        )


def own_clusters(rows):
    """Of the persons with 20 or more rows, those that fill most of a cluster that holds most of them."""
    table = pd.crosstab(rows.true_entity, rows.entity)
    large = table[table.sum(axis=1) >= 20]
    best = large.max(axis=1)
    own = (2 * best > large.sum(axis=1)) & (2 * best > table.sum()[large.idxmax(axis=1)].to_numpy())
    return f"{own.sum()} of {len(own)}"


def fitted(name, table):
    began = time.perf_counter()
    result = entscene.fit(table, progress=False)
    scores, required = entscene.evaluate(result), result.diagnostics.query("required").dropna()
    row = [name, f"{scores.pk:.3f}", f"{scores.f_scene:.3f}", len(result.scenes)]
    if "true_entity" in result.tracklets:
        row += [f"{scores.adjusted_rand:.3f}", own_clusters(result.tracklets)]
    row += [
        result.run["draws"],
        f"{required.rhat.max():.3f}",
        f"{required.ess.min():.0f}",
        "yes" if result.converged else "no",
    ]
    row += [f"{time.perf_counter() - began:.0f}", f"{result.run['seconds']['compiling']:.0f}"]
    print(*row, result.run["verdict"], file=sys.stderr, flush=True)
    return row, result


CHAINS = ["Draws", "R-hat", "ESS", "Converged", "Seconds", "Of which compiling"]


def casts():
    rows = [fitted(name, DATA / "casts" / name)[0] for name in ("got.csv", "bbt.csv", "friends.csv")]
    print_table(["File", "Pk", "F_scene", "Scenes", *CHAINS], rows)


def peer():
    """ruptures' kernel change points on one-hot names, at the best of eight penalties for each measure."""
    import ruptures

    rows = []
    for name in ("got.csv", "bbt.csv", "friends.csv"):
        scores, began = [], time.perf_counter()
        for _, video in pd.read_csv(DATA / "casts" / name).groupby("video"):
            search = ruptures.KernelCPD("linear").fit(pd.get_dummies(video.entity).to_numpy(float))
            found = [
                np.searchsorted(search.predict(pen=penalty), np.arange(len(video)), "right")
                for penalty in np.geomspace(1, 8, 8)
            ]
            scores.append(
                [(pk(video.true_scene, scene), f_scene(video.true_scene, scene)) for scene in found]
            )
        errors, f_scores = np.mean(scores, axis=0).T
        rows.append(
            [name, f"{errors.min():.3f}", f"{f_scores.max():.3f}", f"{(time.perf_counter() - began) / 8:.2f}"]
        )
    print_table(["File", "Pk", "F_scene", "Seconds for one penalty"], rows)


def episodes():
    rows, results = zip(*(fitted(name, episode(name)) for name in [*EPISODES, "sitcom_clip"]), strict=True)
    print_table(["File", "Pk", "F_scene", "Scenes", "Adjusted Rand", "Own cluster", *CHAINS], rows)
    reliability("episodes", results[:4])


def starts():
    rows = []
    for name in EPISODES:
        options = {"chains": 1, "warmup": 300, "draws": 3000, "progress": False}
        results = [
            entscene.fit(episode(name), init=init, seed=seed, **options)
            for seed, init in enumerate(("one", "random", "auto"))
        ]
        agreement = min(
            adjusted_rand(one.tracklets.entity, other.tracklets.entity)
            for one, other in combinations(results, 2)
        )
        counts = (
            np.vstack([each.posterior.posterior[count] for each in results])
            for count in ("n_scenes", "n_entities")
        )
        rows.append([name, f"{agreement:.3f}", *(f"{rhat_and_ess(draws)[0]:.3f}" for draws in counts)])
        print(*rows[-1], file=sys.stderr, flush=True)
    print_table(["File", "Least adjusted Rand between starts", "R-hat, scenes", "R-hat, entities"], rows)


def harder_cases():
    rng, table = np.random.default_rng(0), episode("bbt_s01e03")
    features = np.stack(table.features).astype(np.float32)
    wide = features @ np.linalg.qr(rng.normal(size=(512, 128)))[0].T + 0.01 * rng.normal(
        size=(len(table), 512)
    )
    yield "512 dimensions, with added noise", table.assign(features=list(wide))
    lengths = 20 * rng.lognormal(0, 0.25, table.track.max() + 1)[table.track, None]
    yield "Unnormalised, lengths 12 to 33", table.assign(features=list(features * lengths))
    patterns = rng.normal(size=(128, 30, 30)).cumsum(axis=1).cumsum(axis=2).reshape(128, 900)
    pixels = 128 + 3 * features @ patterns + 15 * rng.normal(size=(table.track.max() + 1, 1))[table.track]
    yield (
        "900 smooth pseudo-pixels, with lighting",
        table.assign(features=list((pixels + 4 * rng.normal(size=pixels.shape)).clip(0, 255).round())),
    )

    # Equal numbers of tracks of the 30 commonest persons, dealt into scenes of three.
    pooled = pd.concat(
        [
            episode(name).assign(track=lambda rows, at=at: rows.track + 10_000 * at)
            for at, name in enumerate(EPISODES)
        ]
    )
    tracks = pooled.drop_duplicates("track")
    tracks = (
        tracks[tracks.true_entity.isin(tracks.true_entity.value_counts().index[:30])]
        .groupby("true_entity")
        .head(6)
    )
    scene = dict(zip(rng.permutation(tracks.true_entity.unique()), np.arange(30) // 3, strict=True))
    even = (
        pooled[pooled.track.isin(tracks.track)]
        .groupby("track")
        .head(4)
        .assign(true_scene=lambda rows: rows.true_entity.map(scene))
    )
    even = even.assign(
        shot=even.track.map(dict(zip(tracks.track, rng.permutation(len(tracks)), strict=True)))
    )
    yield (
        "30 persons of 3 to 6 tracks each",
        even.sort_values(["true_scene", "shot"]).drop(columns=["start", "end"]),
    )
    settings = {"components": 30, "gamma": 300, "cast_prior": False, "beta": 4.0, "kappa": 0.9}
    yield "Simulated, no leads, 512 dimensions", entscene.simulate(5000, dims=512, settings=settings, seed=5)


def harder():
    rows = []
    for name, table in harder_cases():
        result = entscene.fit(table, **BRIEF)
        scores = entscene.evaluate(result)
        rows.append(
            [
                name,
                table.true_entity.nunique(),
                len(result.entities),
                f"{scores.adjusted_rand:.3f}",
                f"{scores.pk:.3f}",
            ]
        )
        print(*rows[-1], file=sys.stderr, flush=True)
    print_table(["Case", "Persons", "Found", "Adjusted Rand", "Pk"], rows)


def calibration():
    """Few dimensions, so that there is doubt about the entities too."""
    reliability(
        "simulated",
        [entscene.fit(entscene.simulate(1300, dims=20, seed=seed), seed=seed, **BRIEF) for seed in range(20)],
    )


def reliability(name, results):
    entscene.plots.reliability(list(results)).savefig(
        Path(__file__).parents[1] / "docs" / f"reliability-{name}.png", dpi=80
    )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["casts", "peer", "episodes", "starts", "harder", "calibration"]:
        if part != "calibration":
            require_data()
        globals()[part]()
