"""Self-contained HTML pages. A page's template extends `page.html`, and takes its macros from `parts.html`."""

from os import PathLike
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from exporter.review.pages.tables import column_blocks
from rating_engine.atomic import atomic_path


def write_page(path: str | PathLike[str], package: str, template: str, /, **values: Any) -> None:
    """Renders a template from the `templates` folder of `package`. The file is written whole or not at all."""
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader(__name__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals["column_blocks"] = column_blocks
    html = templates.get_template(template).render(values)
    with atomic_path(path) as temporary:
        temporary.write_text(html, encoding="utf-8")
