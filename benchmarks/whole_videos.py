"""Accuracy of `run` and `learn`, and the cost of the report.

python benchmarks/whole_videos.py [clips] [faceless] [learnt] [report]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from story import SETS, inputs, videos
from timing import DATA, show

import entscene
from entscene.inference.estimates import best_boundaries
from entscene.inference.measures import f_scene
from entscene.models.story.posterior import draw_starts, segment

TRUE_STARTS = {"sitcom_clip": [804], "tos_opening": [600, 966, 1678]}


def clips():
    weights, rows = DATA.parent / "weights", []
    networks = {
        "face_detector": weights / "yunet.onnx",
        "face_recogniser": weights / "mobilefacenet.onnx",
        "object_detector": weights / "yolov8n_int8.onnx",
        "depth_model": "none",
    }
    for name, truth in TRUE_STARTS.items():
        for seed in range(3):
            result = entscene.run(DATA / f"video/{name}.mp4", seed=seed, progress=False, **networks)
            starts = result.scenes.first_frame[1:].to_numpy()
            right = int((np.abs(starts[:, None] - truth) <= 2).sum())
            rows.append(
                {"clip": name, "seed": seed, "starts": " ".join(map(str, starts))}
                | {"right": f"{right} of {len(truth)}", "false": len(starts) - right}
                | {"persons": len(result.entities), "in several scenes": (result.entities.scenes > 1).sum()}
                | {"converged": result.converged}
            )
    show("Scenes of `run`", rows)


def faceless():
    """Without faces, the final list is the Binder estimate from draws of the story units."""
    rows = []
    for name in SETS:
        scores = []
        for video in videos(name):
            story, truth = segment(*inputs(video)), video["true_scene"]
            draws = draw_starts(np.random.default_rng(0), story.scene_probs, 2000)
            final = best_boundaries(draws, np.ones(len(truth)), np.arange(len(truth)) == 0)
            scores.append([f_scene(truth, starts.cumsum()) for starts in (final, story.starts)])
        rows.append(
            dict(zip(("set", "scenes.csv", "story_units.csv"), (name, *np.mean(scores, 0)), strict=True))
        )
    show("F_scene without faces", rows)


def learnt():
    """Learn on the first half of a series, and fit each later episode alone."""
    rows = []
    for name, unknown in (("bbt", None), ("got", "unknown")):
        episodes = [table for _, table in pd.read_csv(DATA / f"casts/{name}.csv").groupby("video")]
        half = len(episodes) // 2
        settings = entscene.learn(episodes[:half], "true_scene").settings
        for kind, chosen in (("sampled", None), ("learnt", settings)):
            options = {"settings": chosen, "unknown": unknown, "draws": 300, "progress": False}
            scores = pd.DataFrame(
                [entscene.evaluate(entscene.fit(one, **options)) for one in episodes[half:]]
            )
            rows.append({"series": name, "weights": kind, **scores[["pk", "f_scene"]].mean()})
    show("Held-out episodes", rows)


def report():
    """The first row includes the imports of matplotlib and ArviZ's plots."""
    import results

    rows, names = [], [f"person {number}" for number in range(100)]
    for count, length in ((1, 3000), (71, 260), (1, 100_000), (1, 1_000_000)):
        result = results.result(
            names, [f"e{n}" for n in range(count)], length, int(length**0.5 / 2), draws=1000
        )
        with tempfile.TemporaryDirectory() as folder:
            page, start = Path(folder, "report.html"), time.process_time()
            from entscene.report import write_report

            write_report(page, result)
            rows.append(
                {"videos": count, "rows": count * length, "scenes": len(result.scenes)}
                | {"CPU seconds": time.process_time() - start, "MB": page.stat().st_size / 1e6}
            )
    show("The report", rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("report", "faceless", "learnt", "clips"):
        {"clips": clips, "faceless": faceless, "learnt": learnt, "report": report}[part]()
