"""The page that a rater opens. Its style and scripts are inside it, so that it can say when its pictures are not."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import jinja2


def render_page(pack: Mapping[str, Any]) -> str:
    """`pack` is all that the page knows: `id`, `rater`, `task`, `count`, `classes`, `placed` and `start`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html.j2").render(pack=pack)
