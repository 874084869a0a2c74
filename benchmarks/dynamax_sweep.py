"""One Gibbs sweep of a Gaussian HMM built on Dynamax: the peer that our sweeps are timed against."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np


def separated_states(n_points, n_dims=128, n_states=12, *, seed=0, noise=0.6, stay=0.95):
    """Points from a sticky chain whose means are standard normal, and their states."""
    rng = np.random.default_rng(seed)
    run = np.cumsum(rng.random(n_points) > stay)
    states = rng.permutation(np.arange(run[-1] + 1) % n_states)[run]
    means = rng.normal(size=(n_states, n_dims))
    return (means[states] + noise * rng.normal(size=(n_points, n_dims))).astype(np.float32), states


def dynamax_sweep(n_points, n_dims, n_states):
    """A function that makes one sweep (likelihoods, states, means, transitions) and waits for it.

    It is already compiled, and runs in Dynamax's default float32 whatever the process has set.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from dynamax.hidden_markov_model import hmm_posterior_sample

    @jax.jit
    def sweep(key, means, transitions, points):
        key, state_key, mean_key, transition_key = jax.random.split(key, 4)
        log_likelihoods = points @ means.T - (means**2).sum(axis=1) / 2
        initial = jnp.full(n_states, 1 / n_states)
        states = hmm_posterior_sample(state_key, initial, transitions, log_likelihoods)[1]
        precision = 1.0 + jnp.bincount(states, length=n_states)[:, None]
        means = jax.ops.segment_sum(points, states, n_states) / precision
        means += jax.random.normal(mean_key, means.shape) / jnp.sqrt(precision)
        counts = (0.1 + 10 * jnp.eye(n_states)).at[states[:-1], states[1:]].add(1)
        return key, means, jax.random.dirichlet(transition_key, counts)

    with jax.enable_x64(False):
        points = jnp.asarray(separated_states(n_points, n_dims)[0])
        means = points[np.linspace(0, n_points - 1, n_states).astype(int)]
        state = (jax.random.key(0), means, jnp.full((n_states, n_states), 1 / n_states, jnp.float32))

    def run():
        nonlocal state
        with jax.enable_x64(False):
            state = jax.block_until_ready(sweep(*state, points))

    run()
    return run
