"""Samplers by name, and the models that each can run on."""

from collections.abc import Callable, Mapping
from typing import Any

from entscene.features.errors import InputError
from entscene.features.tracklets import Tracklets
from entscene.inference.blocked import BlockedGibbs, single_site
from entscene.inference.kernel import Kernel
from entscene.inference.paper.algorithms import (
    MergeInference,
    PaperKernel,
    SplitMergeInference,
    SweepMergeInference,
)
from entscene.models.design import Design, make_design

SAMPLERS: dict[str, Callable[[], Kernel]] = {
    "blocked": BlockedGibbs,
    "single-site": single_site,
    "mi-bgs": MergeInference,
    "spmi": SplitMergeInference,
    "smi": SweepMergeInference,
}


def make_kernel(sampler: str | Kernel) -> Kernel:
    if isinstance(sampler, Kernel):
        return sampler
    if sampler not in SAMPLERS:
        raise InputError(f"Unknown sampler {sampler!r}. Choose {', '.join(SAMPLERS)}, or pass a Kernel.")
    return SAMPLERS[sampler]()


def choose_sampler(
    rows: Tracklets, model: str | None, sampler: str | Kernel, settings: Mapping[str, Any] | None = None
) -> tuple[Kernel, Design, str]:
    """The kernel, the design and the model's name. Without a model, the sampler's own default is taken."""
    kernel = make_kernel(sampler)
    from_paper = isinstance(kernel, PaperKernel)
    model = model or ("paper" if from_paper else "entscene")
    if from_paper and model == "entscene":
        raise InputError(f"The sampler {kernel.name} runs only on the paper's model. Choose the model paper.")
    return kernel, make_design(rows, model, settings), model
