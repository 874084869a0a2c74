"""Simulate a table of tracklets from the model, with its true scenes and entities."""

import argparse

from entscene.commands._options import add_out_option
from entscene.commands._sampling import add_model_options, sampling_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rows", type=int, default=3000, help="tracklets in all (default: 3000)")
    parser.add_argument("--dims", type=int, default=128, help="features for each (default: 128)")
    parser.add_argument(
        "--videos", type=int, default=1, help="videos, which share their entities (default: 1)"
    )
    add_out_option(parser)
    add_model_options(parser)


def main(args: argparse.Namespace) -> None:
    import numpy as np

    from entscene.api.simulate import simulate
    from entscene.features.writing import staged, write_npz

    table = simulate(args.rows, dims=args.dims, videos=args.videos, **sampling_options(args))
    with staged(args.out) as folder:
        write_npz(
            table.drop(columns="features"),
            {"features": np.stack(table.features.tolist())},
            folder / "tracklets.npz",
        )
    n_scenes = len(table[["video", "true_scene"]].drop_duplicates())
    counts = f"Rows: {len(table):,}. Scenes: {n_scenes:,}. Entities: {table.true_entity.nunique():,}."
    print(f"{counts} Saved in {args.out}")
