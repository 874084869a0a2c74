"""Samplers by name."""

from collections.abc import Callable

from entscene.features.errors import InputError
from entscene.inference.blocked import BlockedGibbs, single_site
from entscene.inference.kernel import Kernel

SAMPLERS: dict[str, Callable[[], Kernel]] = {"blocked": BlockedGibbs, "single-site": single_site}


def make_kernel(sampler: str | Kernel) -> Kernel:
    if isinstance(sampler, Kernel):
        return sampler
    if sampler not in SAMPLERS:
        raise InputError(f"Unknown sampler {sampler!r}. Choose {', '.join(SAMPLERS)}, or pass a Kernel.")
    return SAMPLERS[sampler]()
