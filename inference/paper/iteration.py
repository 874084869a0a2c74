"""One pass from left to right, in which each block of items chooses its segment and its labels."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.ops import segment_sum
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from entscene.inference.paper.problem import PaperProblem
from entscene.inference.paper.rule import Context, Counts, Labelling, estimate_components, label_run, tally
from entscene.inference.scenes import positions

ALONE, JOIN_LEFT, JOIN_RIGHT = range(3)


class PaperState(NamedTuple):
    boundary: Bool[Array, " unit+1"]
    labelling: Labelling
    segments: Counts
    """n_k: how many segments have drawn each component."""
    iterations: Int[Array, ""]
    """Counts the first labelling too."""
    recent_counts: Int[Array, " recent"]
    """The numbers of segments, latest first."""
    lp: Float[Array, ""]


class Surroundings(NamedTuple):
    """The fresh draws around a block."""

    left: Counts
    """In the segment that runs up to it."""
    rest: Counts
    """In what follows it of its own segment."""
    right: Counts
    """In the next segment."""
    segments: Counts
    """n_k without the block and `rest`."""


class Options(NamedTuple):
    """In the order `ALONE`, `JOIN_LEFT` and, if offered, `JOIN_RIGHT`."""

    in_segment: Float[Array, "option slot"]
    log_weight: Float[Array, " option"]
    """All but the likelihood of the block itself."""


def iterate(
    key: PRNGKeyArray,
    state: PaperState,
    problem: PaperProblem,
    offer: Callable[[Surroundings, PaperProblem], Options],
    *,
    whole_segments: bool,
    alone_keeps_labels: bool = False,
) -> PaperState:
    """Blocks are the segments or, without `whole_segments`, the initial segments.

    The first iteration offers nothing but `ALONE`, and so labels each initial segment by itself.
    """
    before, n_slots, started = state.labelling, len(state.segments), state.iterations > 0
    units = jnp.arange(len(state.boundary), dtype=jnp.int32)
    opens_block = state.boundary if whole_segments else units < problem.n_units
    first_units = jnp.minimum(positions(opens_block, len(units)), problem.n_units)
    segment_end = jnp.roll(
        jax.lax.cummin(jnp.where(state.boundary, units, problem.n_units), reverse=True), -1
    )
    # With features, a dropped component's slot is not used again until the means are estimated afresh.
    taken = (segment_sum(jnp.ones_like(before.entity), before.entity, n_slots) > 0) & (problem.n_dims > 0)

    def visit(block: Array, carry: tuple[PaperState, Counts, Counts]) -> tuple[PaperState, Counts, Counts]:
        now, left, rest = carry
        unit, next_unit = first_units[block], first_units[block + 1]
        low, high = problem.first_item[unit], problem.first_item[next_unit]
        entered = tally(
            before, low, jnp.where(state.boundary[unit], problem.first_item[segment_end[unit]], low)
        )
        rest += entered - tally(before, low, high)
        right = tally(before, high, problem.first_item[first_units[block + 2]] if whole_segments else high)
        segments = now.segments - (entered > 0)
        options = offer(Surroundings(left, rest, right, segments), problem)

        was_joined = state.boundary[unit] & ~now.boundary[unit]
        allowed = jnp.stack(
            [
                ~was_joined,
                started & ~problem.starts_video[unit],
                started & ~was_joined & ~problem.starts_video[next_unit],
            ]
        )[: len(options.log_weight)]
        block_key = jax.random.fold_in(key, block)
        noise = jax.random.gumbel(jax.random.fold_in(block_key, 4), allowed.shape)

        def choice_of(evidence: Array) -> Array:
            return jnp.argmax(jnp.where(allowed, options.log_weight + evidence[:-1] + noise, -jnp.inf))

        def attempt(number: Array, carry: tuple[Labelling, Array]) -> tuple[Labelling, Array]:
            """Try each option, then label the block under the chosen one."""
            labelling, evidence = carry
            final = number == len(allowed)
            option = jnp.where(final, choice_of(evidence), number)
            keep = started & (option == ALONE) & alone_keeps_labels
            context = Context(options.in_segment[option], segments, problem.unreserved & ~taken, keep, final)
            # A whole segment is labelled afresh; a lesser block takes the labels that it was judged by.
            run_key = jax.random.fold_in(block_key, number if whole_segments else option)
            end = jnp.where(final | (allowed[option] & (allowed.sum() > 1)), high, low)
            labelling, found = label_run(run_key, low, end, labelling, before, context, problem)
            return labelling, evidence.at[number].set(found)

        n_attempts = len(allowed) + 1
        labelling, evidence = jax.lax.fori_loop(
            0, n_attempts, attempt, (now.labelling, jnp.zeros(n_attempts))
        )
        choice = choice_of(evidence)
        left = jnp.where(choice == JOIN_LEFT, left, 0)
        own = tally(labelling, low, high)
        boundary = now.boundary.at[unit].set(choice != JOIN_LEFT)
        now = now._replace(
            boundary=boundary.at[jnp.where(choice == JOIN_RIGHT, next_unit, -1)].set(False),
            labelling=labelling,
            segments=segments + ((own > 0) & (left == 0)),
            lp=now.lp + evidence[-1],
        )
        return now, left + own, rest

    nothing = jnp.zeros_like(state.segments)
    initial = (state._replace(lp=jnp.zeros_like(state.lp)), nothing, nothing)
    after = jax.lax.fori_loop(jnp.int32(0), opens_block.sum(dtype=jnp.int32), visit, initial)[0]
    count, kappa = after.boundary.sum(dtype=jnp.int32), problem.constants.kappa
    n_cuts = (after.boundary & ~problem.starts_video).sum()
    return after._replace(
        labelling=estimate_components(after.labelling, problem),
        iterations=state.iterations + 1,
        recent_counts=jnp.append(count, state.recent_counts[:-1]),
        lp=after.lp + n_cuts * jnp.log1p(-kappa) + (problem.n_units - count) * jnp.log(kappa),
    )
