"""The analogue of the first paper's Tables 1 to 5, on the semi-synthetic episodes.

python benchmarks/paper_tables.py [segmentation] [matching]
"""

import sys

import numpy as np
import pandas as pd
from timing import DATA, print_table, require_data

import entscene
from entscene.api._study import MEASURES, accuracy
from entscene.api.compare import paper_variances
from entscene.models.design import make_design

EPISODES = sorted(DATA.glob("episodes/bbt_*.npz"))
DEFAULTS = {"progress": False}
SCHEDULE = {"chains": 2, "warmup": 100, "draws": 100, "progress": False}
METHODS = {
    "blocked, default model": ("entscene", "blocked"),
    "blocked, paper's model": ("paper", "blocked"),
    "MI-BGS": ("paper", "mi-bgs"),
    "SpMI": ("paper", "spmi"),
    "SMI": ("paper", "smi"),
    "sticky HDP-HMM": ("sticky-hdp-hmm", "blocked"),
}
TABLES = {
    "Table 1: entities": {
        **{"purity": "CP", "person_coverage": "PC"},
        **{"entities": "Entities", "adjusted_rand": "Adjusted Rand"},
    },
    "Tables 2 to 4: scenes": {
        **{"ns2": "NS2", "sp2": "SP2", "s2": "S2", "boundary_precision": "CP-PR2"},
        **{"boundary_recall": "CP-RC2", "pk": "Pk", "f_scene": "F_scene"},
    },
}
SHOTS_IN_SNIPPET, FEWEST_SHOTS = 1 / 3, 9


def show(title, table):
    cells = table.map(lambda value: f"{round(value, 1):g}" if value > 1 else f"{value:.3f}")
    print(f"{title}\n")
    print_table(["Method", *table.columns], cells.itertuples())


def segmentation():
    scores = {}
    for method, (model, sampler) in METHODS.items():
        for path in EPISODES:
            # As in `compare`, every sampler of the paper's model has the same Gaussians.
            settings = paper_variances(make_design(path, model)) if model == "paper" else {}
            result = entscene.fit(
                path, model, sampler, settings, **(DEFAULTS if model == "entscene" else SCHEDULE)
            )
            found = accuracy(result, (*MEASURES, "ns2", "entities", "true_scenes", "true_entities"))
            scores[method, path.stem] = found | {"converged": result.converged}
            print(method, path.stem, result.run["seconds"], file=sys.stderr)
    scores = pd.DataFrame(scores).T.astype(float)
    means = scores.groupby(level=0, sort=False).mean()
    for title, columns in TABLES.items():
        show(title, means[list(columns)].rename(columns=columns))
    show("Pk by episode", scores.pk.unstack().loc[list(METHODS)])
    print(
        f"\nAn episode has on average {means.true_scenes.iloc[0]:.1f} true scenes and "
        f"{means.true_entities.iloc[0]:.1f} persons. {scores.converged.sum():.0f} fits converged."
    )


def cut_snippets(path, rng):
    """An episode less a run of shots from each longer scene, and those runs, shuffled, as a second video.

    The two share no tracklet, and neither has a pause where it was cut.
    """
    with np.load(path) as stored:
        table = pd.DataFrame({name: list(stored[name]) for name in stored})
    shots = table.groupby("shot").agg(
        start=("start", "min"), end=("end", "max"), scene=("true_scene", "first")
    )
    shots["length"] = (shots.start.shift(-1) - shots.start).fillna(shots.end - shots.start)
    runs = []
    for _, scene in shots.groupby("scene"):
        if len(scene) >= FEWEST_SHOTS:
            size = round(SHOTS_IN_SNIPPET * len(scene))
            first = rng.integers(1, len(scene) - size)
            runs.append(scene.index[first : first + size])
    chosen = np.concatenate([runs[index] for index in rng.permutation(len(runs))])

    def edit(video, order):
        kept, rows = shots.loc[order], table[table.shot.isin(order)]
        shift = rows.shot.map(kept.length.cumsum() - kept.length - kept.start)
        shot = rows.shot.map(pd.Series(range(len(order)), order))
        return rows.assign(video=video, shot=shot, start=rows.start + shift, end=rows.end + shift)

    return pd.concat([edit("episode", shots.index.difference(chosen)), edit("snippets", chosen)])


def precision(tracklets, matches):
    """The share of the snippets' scenes that are matched to their own scene, and to one of the same cast."""
    origin = tracklets.groupby(["video", "scene"]).true_scene.agg(lambda scenes: scenes.mode()[0])
    cast = tracklets.groupby("true_scene").true_entity.agg(frozenset)
    own, found = origin["snippets"][matches.scene], origin["episode"][matches.other_scene]
    return {
        "Matches": len(matches),
        "Same scene": np.mean(own.to_numpy() == found.to_numpy()),
        "Same true cast": np.mean(cast[own].to_numpy() == cast[found].to_numpy()),
    }


def with_the_truth(table):
    """What the Hamming distance achieves where scenes and persons are known."""
    casts = table.groupby(["video", "true_scene"]).true_entity.agg(frozenset)
    nearest = casts["snippets"].map(
        lambda cast: casts["episode"].map(lambda other: len(cast ^ other)).idxmin()
    )
    matches = pd.DataFrame({"scene": nearest.index, "other_scene": nearest.to_numpy()})
    return precision(table.assign(scene=table.true_scene), matches)


def matching():
    scores = {}
    for number, path in enumerate(EPISODES):
        table = cut_snippets(path, np.random.default_rng(number))
        for method in ("blocked, default model", "MI-BGS"):
            for manner, shared in (("together", True), ("apart", False)):
                result = entscene.fit(table, *METHODS[method], {"shared_entities": shared}, **SCHEDULE)
                matches = result.matches.query("video == 'snippets'")
                scores[f"{method}, {manner}", number] = precision(result.tracklets, matches)
                print(method, manner, path.stem, result.run["seconds"], file=sys.stderr)
        scores["true scenes and persons", number] = with_the_truth(table)
    scores = pd.DataFrame(scores).T
    counts = scores.pop("Matches")
    total = counts.groupby(level=0, sort=False).sum()
    pooled = scores.mul(counts, axis=0).groupby(level=0, sort=False).sum().div(total, axis=0)
    show("Table 5: matching precision", pooled.assign(Matches=total))


if __name__ == "__main__":
    require_data()
    for part in sys.argv[1:] or ["segmentation", "matching"]:
        {"segmentation": segmentation, "matching": matching}[part]()
