"""Births, deaths, splits and merges of states, with transition probabilities and means integrated out."""

import jax
import jax.numpy as jnp
from jax.ops import segment_sum
from jax.scipy.special import gammaln
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from entscene.inference.regroup import Move, Points, Prior, gaussian_score, pick_partners, regroup
from entscene.inference.sticky_state import Path, StickyProblem, StickyState, log_urn_weights, make_path
from entscene.models.log_gamma import log_gamma


def split_and_merge(key: PRNGKeyArray, state: StickyState, problem: StickyProblem) -> StickyState:
    """One round of moves. Each also shares out afresh the global weight of its two states.

    Pairs that are chosen blind seldom find a stray state of a point or two. So half of the rounds have
    a single pair, whose first point is chosen by the smallness of its state.
    """
    coin_key, state_key, point_key, key = jax.random.split(key, 4)
    entity, n_slots = state.path.entity, problem.n_slots
    shape = state.hyper["gamma"] / problem.real_state.sum()

    single = jax.random.bernoulli(coin_key)
    small_state = jax.random.categorical(
        state_key, _log_prob_of_choice(state.path) + jnp.log(state.path.size)
    )
    members = problem.real_item & (entity == small_state)
    chosen = jnp.argmax(jnp.where(members, jax.random.uniform(point_key, entity.shape), -1))

    def pair_up(key: PRNGKeyArray) -> tuple[Array, Array]:
        kind, which, priority = jax.random.uniform(key, (3, len(entity)), jnp.float32)
        partner = pick_partners(which, kind < 0.5, problem.neighbours, problem.real_item.sum(dtype=jnp.int32))
        # Every crowd of like points gets about the same attention, however large it is.
        priority = priority * problem.crowd
        return partner, jnp.where(single & (jnp.arange(len(entity)) != chosen), jnp.inf, priority)

    def evaluate(key: PRNGKeyArray, move: Move, log_weight: Array) -> tuple[Array, Array, Array]:
        order_key, share_key = jax.random.split(key)
        n_pairs, slots = len(move.home), jnp.stack([move.home, move.other])
        pair_of_slot = jnp.full(n_slots, n_pairs).at[slots].set(jnp.arange(n_pairs), mode="drop")
        active = _apart(order_key, pair_of_slot[entity], n_pairs, problem) & (move.home < n_slots)
        slots = jnp.where(active, slots, n_slots)
        pair = jnp.full(n_slots, n_pairs).at[slots].set(jnp.arange(n_pairs), mode="drop")[entity]
        path = make_path(jnp.where(pair < n_pairs, move.labels, entity), problem)

        log_total = jax.nn.logsumexp(log_weight[slots], axis=0)
        log_shares = jax.nn.log_softmax(log_gamma(share_key, shape + _ways_in(path, problem)[slots]), axis=0)
        proposed = log_weight.at[slots].set(log_total + log_shares, mode="drop")
        toucher = jnp.where(problem.follows, jnp.minimum(pair, jnp.roll(pair, 1)), pair)

        def score(state: StickyState) -> Array:
            """Each pair's part of the log posterior, with the terms that the proposal owes to this side."""
            misnamed = (problem.label >= 0) & (problem.label != state.path.entity)
            of_items = jnp.where(misnamed, -jnp.inf, log_urn_weights(state, problem))
            ways = _ways_in(state.path, problem)[slots]
            of_shares = (gammaln(shape + ways) - ways * (state.log_weight[slots] - log_total)).sum(axis=0)
            of_shares -= gammaln(2 * shape + ways.sum(axis=0))
            of_choice = jnp.where(single, _log_prob_of_choice(state.path)[state.path.entity[chosen]], 0)
            of_states = _of_states(state, problem)[slots].sum(axis=0)
            return segment_sum(of_items, toucher, n_pairs) + of_states + of_shares + of_choice

        gain = score(state._replace(path=path, log_weight=proposed)) - score(state)
        return proposed, jnp.zeros(n_slots), jnp.where(active, gain, -jnp.inf)

    points = Points(problem.features, problem.real_item / state.hyper["noise_var"])
    moved, log_weight = regroup(
        key,
        entity,
        state.log_weight,
        points,
        Prior(state.hyper["entity_var"], problem.real_dim.sum()),
        problem.real_state,
        pair_up,
        evaluate,
        rounds=1,
        refinements=2,
        labelled=True,
        scored=False,
    )
    return with_states(state._replace(log_weight=log_weight), moved, problem)


def with_states(state: StickyState, entity: Int[Array, " item"], problem: StickyProblem) -> StickyState:
    same = (entity == state.path.entity).all()
    return state._replace(path=jax.lax.cond(same, lambda: state.path, lambda: make_path(entity, problem)))


def _log_prob_of_choice(path: Path) -> Float[Array, " state"]:
    """The chance that a given point of each state is chosen, which goes as its size to the power -2."""
    log_size = jnp.log(path.size.clip(1))
    return jax.nn.log_softmax(jnp.where(path.size > 0, -log_size, -jnp.inf)) - log_size


def _apart(
    key: PRNGKeyArray, pair: Int[Array, " item"], n_pairs: int, problem: StickyProblem
) -> Bool[Array, " pair"]:
    """Pairs with no transition from one's items to another's, whose moves are therefore independent.

    The choice reads only which items each pair has claimed, and no move changes that.
    """
    ticket = jnp.append(jax.random.uniform(key, (n_pairs,)), jnp.inf)
    one, other = pair, jnp.where(problem.follows, jnp.roll(pair, 1), pair)
    return (ticket == ticket.at[one].min(ticket[other]).at[other].min(ticket[one]))[:-1]


def _ways_in(path: Path, problem: StickyProblem) -> Float[Array, " state"]:
    """How many videos start in each state and how many other states lead to it: its fewest tables."""
    enters = (path.earlier == 0) & (path.entity != jnp.roll(path.entity, 1))
    return segment_sum(
        jnp.where(problem.follows, enters, problem.real_item).astype(float), path.entity, problem.n_slots
    )


def _of_states(state: StickyState, problem: StickyProblem) -> Float[Array, " state"]:
    path, hyper = state.path, state.hyper
    clusters = Points(path.total / path.size.clip(1)[:, None], path.size / hyper["noise_var"])
    of_features = gaussian_score(clusters, Prior(hyper["entity_var"], problem.real_dim.sum()))
    return of_features - gammaln(hyper["concentration"] + path.departures)
