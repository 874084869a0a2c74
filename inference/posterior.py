"""Chains as an ArviZ `DataTree`."""

import numpy as np
import xarray as xr

from entscene.features.geometry import spread_sample
from entscene.features.tracklets import Tracklets
from entscene.inference.chains import Chains, watched_pairs

_DIMS = {"alpha": "video", "context_weight": "context", "boundary": "candidate", "same_entity": "pair"}


def to_datatree(rows: Tracklets, chains: Chains, keep_labels: int = 0) -> xr.DataTree:
    """Rows are numbered as in the input. A video's first unit is no candidate: it always starts a scene."""
    design = chains.design
    candidates = np.flatnonzero(~design.starts_video)
    n_chains, n_draws = chains.boundary.shape[:2]
    sample = {"chain": np.arange(n_chains), "draw": np.arange(n_draws)}
    coords = {
        "video": np.array(rows.video_names, object),
        "context": np.array(rows.context_names, object),
        "candidate": np.arange(len(candidates)),
        "pair": np.arange(chains.same_entity.shape[2]),
    }

    def last_dim(name: str) -> str:
        return _DIMS.get(name, f"{name}_dim" if design.settings.shared_entities else "video")

    def dataset(variables: dict[str, np.ndarray]) -> xr.Dataset:
        dims = {name: (*sample, *[last_dim(name)] * (value.ndim - 2)) for name, value in variables.items()}
        data = xr.Dataset(
            {name: (dims[name], value) for name, value in variables.items()},
            attrs={"inference_library": "entscene"},
        )
        return data.assign_coords(
            {name: value for name, value in (sample | coords).items() if name in data.dims}
        )

    indicators = {
        "boundary": chains.boundary[..., candidates].view(np.int8),
        "same_entity": chains.same_entity.view(np.int8),
    }
    first_row_of_item = rows.order[np.unique(design.item, return_index=True)[1]]
    constants = {
        "candidate_row": ("candidate", rows.order[np.searchsorted(rows.unit, candidates)]),
        "pair_rows": (("pair", "member"), first_row_of_item[watched_pairs(design)]),
    }
    groups = {
        "posterior": dataset(chains.parameters | indicators),
        "sample_stats": dataset(chains.stats),
        "constant_data": xr.Dataset(constants, coords={name: coords[name] for name in ("candidate", "pair")}),
    }
    if keep_labels:
        kept = spread_sample(len(chains.label_draws), keep_labels)
        labels = chains.entity[:, kept][..., design.item[np.argsort(rows.order)]]
        groups["labels"] = xr.Dataset(
            {"entity": ((*sample, "row"), labels)},
            coords=sample | {"draw": chains.label_draws[kept], "row": np.arange(len(rows.order))},
        )
    return xr.DataTree.from_dict(groups)
