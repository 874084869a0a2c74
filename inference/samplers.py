"""Samplers by name, and the models that each can run on."""

from collections.abc import Callable, Mapping
from typing import Any

from numpyro.infer.mcmc import MCMCKernel

from entscene.features.errors import InputError
from entscene.features.tracklets import Tracklets
from entscene.inference.blocked import BlockedGibbs, single_site
from entscene.inference.kernel import Kernel
from entscene.inference.numpyro_gibbs import NumPyroKernel
from entscene.inference.paper.algorithms import (
    MergeInference,
    PaperKernel,
    SplitMergeInference,
    SweepMergeInference,
)
from entscene.inference.sticky import StickyGibbs
from entscene.models import sticky_hdp_hmm
from entscene.models.design import Design, make_design

SAMPLERS: dict[str, Callable[[], Kernel]] = {
    "blocked": BlockedGibbs,
    "single-site": single_site,
    "numpyro": NumPyroKernel,
    "mi-bgs": MergeInference,
    "spmi": SplitMergeInference,
    "smi": SweepMergeInference,
}


def make_kernel(sampler: str | MCMCKernel) -> Kernel:
    if isinstance(sampler, Kernel):
        return sampler
    if isinstance(sampler, MCMCKernel):
        return NumPyroKernel(sampler)
    if not isinstance(sampler, str) or sampler not in SAMPLERS:
        raise InputError(f"Unknown sampler {sampler!r}. Choose {', '.join(SAMPLERS)}, or pass a Kernel.")
    return SAMPLERS[sampler]()


def choose_sampler(
    rows: Tracklets, model: str | None, sampler: str | MCMCKernel, settings: Mapping[str, Any] | None = None
) -> tuple[Kernel, Design, str]:
    """The kernel, the design and the model's name. Without a model, the sampler's own default is taken."""
    sticky = sticky_hdp_hmm.NAME
    kernel = StickyGibbs() if (model, sampler) == (sticky, "blocked") else make_kernel(sampler)
    if kernel.model is sticky_hdp_hmm.sticky_hdp_hmm_model:
        models = [sticky]
    else:
        models = ["paper"] if isinstance(kernel, PaperKernel) else ["entscene", "paper"]
    model = model or models[0]
    if model in (sticky, "entscene", "paper") and model not in models:
        raise InputError(
            f"The sampler {kernel.name} does not run on the model {model}. "
            f"Choose the model {' or '.join(models)}, or the sampler blocked."
        )
    if model == sticky:
        design = sticky_hdp_hmm.make_sticky_design(rows, settings)
    else:
        design = make_design(rows, model, settings)
    return kernel, design, model
