"""Finds a network's files, on disk or on the Hugging Face hub."""

import re
from os import PathLike
from pathlib import Path

import numpy as np
from jaxtyping import UInt8

from entscene.features.errors import InputError

Name = str | PathLike[str]


class DownloadError(InputError):
    """A network that could not be fetched."""

    def __init__(self, name: str, option: str, source: str, other_way: str) -> None:
        super().__init__(
            f"{name} could not be downloaded. Either fetch it from {source} on a machine that can, "
            f"and pass its path as {option}; or {other_way}."
        )


def locate(name: Name, option: str, usual_file: str) -> Path:
    """A file; `usual_file` in a folder or in the hub's `owner/repo`; or the hub's `owner/repo/file`."""
    path = Path(name).expanduser()
    if path.is_dir():
        path /= usual_file
    if path.is_file():
        return path
    hub = re.fullmatch(r"(\w[\w.-]*/\w[\w.-]*)(?:/(.+))?", name) if isinstance(name, str) else None
    # A mistyped path is not sent to the hub.
    if hub is None or Path(path.parts[0]).is_dir() or hub[1].endswith((".onnx", ".pt", ".safetensors")):
        raise InputError(f"{option}: {path} does not exist. Give a file, or a hub name such as owner/repo.")
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(hub[1], hub[2] or usual_file))
    except (OSError, ValueError, errors.EntryNotFoundError) as error:
        source = f"https://huggingface.co/{hub[1]}"
        other_way = "use --preset paper, which needs no download"
        raise DownloadError(f"{hub[1]}/{hub[2] or usual_file}", option, source, other_way) from error


def beside(name: Name, option: str, file: str) -> Path:
    """Another file of the same network."""
    path = Path(name).expanduser()
    if path.exists():
        return locate(path if path.is_dir() else path.parent, option, file)
    return locate("/".join(str(name).split("/")[:2]), option, file)


def onnx_bytes(path: Path, side: int) -> UInt8[np.ndarray, " byte"]:
    """An ONNX network of pictures, with any open input size set to `side`, as OpenCV 4 needs."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except DecodeError as error:
        raise ValueError(f"{path} is not ONNX") from error
    for given in model.graph.input[:1]:
        for axis, size in zip(given.type.tensor_type.shape.dim, (1, 3, side, side), strict=False):
            axis.dim_value = axis.dim_value or size
    del model.graph.value_info[:]
    return np.frombuffer(model.SerializeToString(), np.uint8)
