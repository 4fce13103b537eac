"""One self-contained HTML page about a fitted model and some data."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from mmjax._data.corpus import Corpus
from mmjax._fitted.fitted import Fitted
from mmjax._report.sections import page_contents
from mmjax._storage.atomic import replacing


def _data_uri(picture: Figure | Image.Image | np.ndarray) -> str:
    buffer, kind = io.BytesIO(), "png" if isinstance(picture, Figure) else "jpeg"
    if isinstance(picture, Figure):
        picture.savefig(buffer, format=kind, dpi=120)
    else:
        (Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture).save(buffer, kind, quality=82)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def write_report(fitted: Fitted, corpus: Corpus, path: Path, title: str) -> None:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    filters: dict[str, Any] = {"uri": _data_uri, "percent": lambda share: f"{100 * share:.1f} %"}
    environment.filters.update(filters)
    page = environment.get_template("report.html").render(title=title, **page_contents(fitted, corpus))
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))
