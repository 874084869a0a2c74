"""The interface that every sampler has, as a NumPyro `MCMCKernel`."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from numpyro.infer.mcmc import MCMCKernel

from entscene.inference.keys import chain_key
from entscene.models.design import Design
from entscene.models.entscene import entscene_model


class Draw(NamedTuple):
    """What is recorded of one sweep. The arrays may be padded at their ends."""

    boundary: Bool[Array, " unit"]
    entity: Int[Array, " item"]
    look: Int[Array, " item"]
    """The entity again, where there are no looks."""
    parameters: dict[str, Array]
    """Go to `posterior`, so they must not depend on how entities are numbered."""
    stats: dict[str, Array]
    """Go to `sample_stats`: `lp`, and whatever else tells how the sampler is doing."""


class KernelState(NamedTuple):
    z: dict[str, Array]
    lp: Float[Array, ""]
    chain: Any
    rng_key: PRNGKeyArray


class Kernel(MCMCKernel):
    """A sampler. `prepare` and `start` run once on the host; `step` and `draw` are pure and are jitted."""

    name = "custom"
    exact = True
    """False for a sampler whose stationary law is not the posterior."""
    stops_itself = False
    """True for an algorithm that ends when `has_stopped`. Its chains are restarts, of one draw each."""
    model: Callable[..., None] = staticmethod(entscene_model)
    init_strategy = "auto"
    """How `numpyro.infer.MCMC` starts its chains."""

    @abstractmethod
    def prepare(self, design: Design) -> Any:
        """The arrays that `step` reads, as a JAX pytree: the *problem*."""

    @abstractmethod
    def start(self, rng: np.random.Generator, design: Design, problem: Any, init: str) -> Any:
        """A chain's first state, as a pytree of the shapes and types that `step` returns."""

    @abstractmethod
    def step(self, key: PRNGKeyArray, state: Any, problem: Any) -> Any:
        """One sweep."""

    @abstractmethod
    def draw(self, state: Any, problem: Any) -> Draw: ...

    def sites(self, state: Any, design: Design, problem: Any) -> dict[str, Array]:
        """The state as values of the model's latent sites, for `numpyro.infer.MCMC`."""
        draw = self.draw(state, problem)
        return {"boundary": draw.boundary[: design.n_units], "entity": draw.entity[: design.n_items]}

    def has_stopped(self, state: Any) -> bool:
        """The algorithm's own stopping rule, asked on the host after each step."""
        return False

    def for_warmup(self, sweeps: int) -> "Kernel":
        """The kernel to run when this many sweeps will be discarded, for one that tunes itself in them."""
        return self

    def plan(self, design: Design) -> Design:
        """The design with a truncation that suits its data."""
        return design

    def grow(
        self, states: list[Any], design: Design, problem: Any, n_entities: int, n_looks: int
    ) -> tuple[list[Any], Design, Any] | None:
        """Larger states, design and problem if this many entities and looks crowd the truncation."""
        return None

    @property
    def sample_field(self) -> str:
        return "z"

    @property
    def default_fields(self) -> tuple[str, ...]:
        return ("z", "lp")

    def init(
        self, rng_key: Any, num_warmup: int, init_params: Any, model_args: tuple, model_kwargs: dict
    ) -> KernelState:
        if init_params is not None:
            raise ValueError("This kernel takes no init_params; set its init_strategy instead.")
        (design,) = (*model_args, *model_kwargs.values())
        # Under MCMC's parallel chains this method is traced, but the problem must hold real arrays.
        with jax.ensure_compile_time_eval():
            problem = self.prepare(design)

            def start(seed: Any) -> Any:
                return self.start(np.random.default_rng(int(seed)), design, problem, self.init_strategy)

            shapes = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(np.shape(leaf), leaf.dtype), start(0))

        def wrap(state: Any, key: PRNGKeyArray) -> KernelState:
            return KernelState(
                self.sites(state, design, problem), self.draw(state, problem).stats["lp"], state, key
            )

        def first(key: PRNGKeyArray) -> KernelState:
            state = jax.pure_callback(
                start, shapes, jax.random.bits(key, dtype=jnp.uint32), vmap_method="sequential"
            )
            return wrap(state, jax.random.fold_in(key, 1))

        def following(state: KernelState) -> KernelState:
            key, step_key = jax.random.split(state.rng_key)
            return wrap(
                self.step(chain_key(jax.random.bits(step_key, dtype=jnp.uint64)), state.chain, problem), key
            )

        one_chain = jnp.ndim(jax.random.key_data(rng_key)) == 1
        # Chains differ in how long their loops run, so several are mapped in turn rather than vectorised.
        self._sample_fn = jax.jit(following if one_chain else lambda states: jax.lax.map(following, states))
        return jax.jit(first if one_chain else lambda keys: jax.lax.map(first, keys))(rng_key)

    def sample(self, state: KernelState, model_args: tuple, model_kwargs: dict) -> KernelState:
        return self._sample_fn(state)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_sample_fn": None}
