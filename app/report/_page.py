"""Templates filled in, with every value escaped, and pictures as data."""

import base64
import hashlib
import io
import json
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib import style
from matplotlib.figure import Figure

from entscene.plots import ranks, traces
from entscene.plots._figure import shorten
from entscene.plots.screen import clock


def write_page(path: str | Path, template: str, **content: Any) -> None:
    css, script = (
        files(__package__).joinpath(name).read_text(encoding="utf-8") for name in ("page.css", "player.js")
    )
    page = (
        _templates()
        .get_template(template)
        .render(
            css=Markup(css),
            script=Markup(script),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            **content,
        )
    )
    Path(path).write_text(page, encoding="utf-8", errors="replace", newline="\n")


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: files(__package__).joinpath(name).read_text("utf-8")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "cell": cell,
        "clock": clock,
        "counted": counted,
        "shorten": shorten,
        "json": lambda value: json.dumps(value, indent=2, ensure_ascii=False, default=str),
    }
    return templates


def cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | float | np.number):
        return f"{value:,.0f}" if abs(float(value)) >= 1000 else f"{value:.4g}"
    return str(value)


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def picture(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=100, metadata={"Software": None})
    return data_url(image.getvalue(), "png")


def chain_pictures(result: Any, *, ranked: bool = True) -> list[str]:
    """The traces and the ranks, which look the same in any matplotlib style. Restarts have none."""
    if not len(result.diagnostics) or result.posterior["posterior"].sizes["draw"] < 2:
        return []
    with style.context("default"):
        return [picture(plot(result)) for plot in ((traces, ranks) if ranked else (traces,))]
