"""What the features say about runs of items, looks and entities, with their means integrated out."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from entscene.inference.problem import Problem
from entscene.inference.regroup import Points, pick_partners, pool
from entscene.inference.state import Hyper, State
from entscene.models.entscene import NOISE_FLOOR
from entscene.models.sequences import run_start


def item_points(hyper: Hyper, problem: Problem) -> Points:
    return Points(
        problem.mean, problem.size / (hyper.noise_var + NOISE_FLOOR + problem.size * hyper.track_var)
    )


def run_points(state: State, problem: Problem) -> tuple[Points, Int[Array, " item"]]:
    """Each fresh draw and its copies as one point, and the point of each item."""
    items = item_points(state.hyper, problem)
    if not problem.has_links:
        return items, jnp.arange(len(problem.unit), dtype=jnp.int32)
    run = run_start(state.copied, problem.chain_order)
    return pool(items, run, len(run)), run


def look_points(state: State, problem: Problem) -> Points:
    return pool(item_points(state.hyper, problem), state.look, problem.look_slots)


def blurred(points: Points, variance: Float[Array, ""]) -> Points:
    """What the points say about a mean one level up."""
    return points._replace(precision=points.precision / (1 + variance * points.precision))


def spread(
    label: Int[Array, " item"], group: Int[Array, " item"], n_groups: int, problem: Problem
) -> Int[Array, " group"]:
    """The label that each group's items share; 0 for an empty group."""
    return jnp.zeros(n_groups, label.dtype).at[group].max(jnp.where(problem.real_item, label, 0))


def random_partners(
    key: PRNGKeyArray, problem: Problem, far: float
) -> tuple[Int[Array, " item"], Float[Array, " item"]]:
    """A partner and a priority for each item, whatever the labels are.

    Doubt lies with rare faces and outliers, so in most rounds these go first, each with a neighbour. In the
    others all items are equal, and a share `far` of them take any partner at all.
    """
    noise = jax.random.uniform(key, (3 * len(problem.unit) + 1,), jnp.float32)
    (kind, which, priority), doubtful = noise[1:].reshape(3, -1), noise[0] < 0.7
    partner = pick_partners(which, kind < jnp.where(doubtful, 0.1, far), problem.neighbours, problem.n_items)
    return partner, priority * jnp.where(doubtful, problem.crowd**2, 1)
