"""DINOv2 (Oquab et al., 2023) in Flax, reading the weights that its authors publish on the hub."""

from functools import partial
from pathlib import Path
from typing import Any

import cv2
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float
from safetensors.numpy import load_file

PATCH = 14
_HEAD_WIDTH = 64
_DENSE = {
    "query": "attention.attention.query",
    "key": "attention.attention.key",
    "value": "attention.attention.value",
    "merge": "attention.output.dense",
    "widen": "mlp.fc1",
    "narrow": "mlp.fc2",
}


class _Block(nn.Module):
    @nn.compact
    def __call__(self, tokens: Float[Array, "image token width"], _: None) -> tuple[Array, None]:
        images, count, width = tokens.shape
        scales = self.param("scales", nn.initializers.ones, (2, width), jnp.float32)
        normed = nn.LayerNorm(name="norm1")(tokens)
        query, key, value = (
            nn.Dense(width, name=name)(normed).reshape(images, count, -1, _HEAD_WIDTH)
            for name in ("query", "key", "value")
        )
        attended = nn.dot_product_attention(query, key, value).reshape(tokens.shape)
        tokens += scales[0] * nn.Dense(width, name="merge")(attended)
        wide = nn.gelu(
            nn.Dense(4 * width, name="widen")(nn.LayerNorm(name="norm2")(tokens)), approximate=False
        )
        return tokens + scales[1] * nn.Dense(width, name="narrow")(wide), None


class Dinov2(nn.Module):
    depth: int
    width: int

    @nn.compact
    def __call__(
        self, images: Float[Array, "image height width 3"], positions: Float[Array, "token width"]
    ) -> Float[Array, "image token width"]:
        """The class token, then the patches. The class token's own embedding is part of `positions`."""
        count, height, width, _ = images.shape
        patches = images.reshape(count, height // PATCH, PATCH, width // PATCH, PATCH, 3)
        patches = patches.transpose(0, 1, 3, 5, 2, 4).reshape(count, -1, 3 * PATCH**2)
        tokens = jnp.pad(nn.Dense(self.width, name="patches")(patches), ((0, 0), (1, 0), (0, 0)))
        blocks = nn.scan(_Block, variable_axes={"params": 0}, split_rngs={"params": True}, length=self.depth)
        tokens, _ = blocks(name="blocks")(tokens + positions[None], None)
        return nn.LayerNorm(name="norm")(tokens)


@partial(jax.jit, static_argnums=0)
def _apply(network: Dinov2, params: dict[str, Any], images: Array, positions: Array) -> Array:
    return jnp.asarray(network.apply({"params": params}, images, positions))


class Encoder:
    """Raises KeyError for a file of another architecture."""

    def __init__(self, path: Path) -> None:
        stored = {name: array.astype(np.float32, copy=False) for name, array in load_file(path).items()}

        def dense(name: str) -> dict[str, np.ndarray]:
            weight = stored[f"{name}.weight"]
            return {"kernel": weight.reshape(len(weight), -1).T, "bias": stored[f"{name}.bias"]}

        def norm(name: str) -> dict[str, np.ndarray]:
            return {"scale": stored[f"{name}.weight"], "bias": stored[f"{name}.bias"]}

        def block(name: str) -> dict[str, Any]:
            return {
                **{ours: dense(f"{name}.{theirs}") for ours, theirs in _DENSE.items()},
                **{part: norm(f"{name}.{part}") for part in ("norm1", "norm2")},
                "scales": np.stack([stored[f"{name}.layer_scale{i}.lambda1"] for i in (1, 2)]),
            }

        if "embeddings.register_tokens" in stored:
            raise KeyError("registers")
        positions = stored["embeddings.position_embeddings"][0]
        self.first = positions[:1] + stored["embeddings.cls_token"][0]
        side = round((len(positions) - 1) ** 0.5)
        self.grid = positions[1:].T.reshape(-1, side, side)
        blocks = [block(f"encoder.layer.{i}") for i in range(sum(".norm1.bias" in name for name in stored))]
        self.network = Dinov2(len(blocks), len(self.grid))
        self.params = jax.device_put(
            {
                "patches": dense("embeddings.patch_embeddings.projection"),
                "blocks": jax.tree.map(lambda *layers: np.stack(layers), *blocks),
                "norm": norm("layernorm"),
            }
        )
        self.positions: dict[tuple[int, int], np.ndarray] = {}

    def __call__(
        self, images: Float[np.ndarray, "image height width 3"]
    ) -> Float[np.ndarray, "image token dim"]:
        size = (images.shape[2] // PATCH, images.shape[1] // PATCH)
        if size not in self.positions:
            # OpenCV's cubic is PyTorch's, with which the network was trained; JAX's is another.
            grid = np.stack([cv2.resize(plane, size, interpolation=cv2.INTER_CUBIC) for plane in self.grid])
            self.positions[size] = np.concatenate([self.first, grid.reshape(len(grid), -1).T])
        return np.asarray(_apply(self.network, self.params, images, self.positions[size]))
