"""Simulate an episode, fit it, and compare the result with the truth."""

import argparse

from entscene.commands._options import add_out_option
from entscene.commands._sampling import add_sampling_options, print_result, sampling_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_out_option(parser)
    add_sampling_options(parser)


def main(args: argparse.Namespace) -> None:
    from entscene.api.demo import demo
    from entscene.api.evaluate import evaluate

    result = demo(**sampling_options(args))
    result.save(args.out)
    print_result(result)
    scores = evaluate(result)
    print(
        f"Against the simulated truth: Pk {scores['pk']:.3f}, F_scene {scores['f_scene']:.3f}, "
        f"adjusted Rand {scores['adjusted_rand']:.3f}."
    )
    print(f"Saved in {args.out}; open {args.out / 'report.html'}")
