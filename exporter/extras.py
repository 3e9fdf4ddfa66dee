"""Names the extra to install when something needs a library that the runtime does without."""

from collections.abc import Iterator
from contextlib import contextmanager

from exporter.errors import ExportError

EXTRAS = {
    **dict.fromkeys(("defusedxml", "openpyxl", "pandas", "yaml"), "export"),
    **dict.fromkeys(("jinja2", "markupsafe", "matplotlib", "xlsxwriter"), "report"),
    "lightgbm": "lightgbm",
}


@contextmanager
def naming_extras(subject: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        module = (error.name or "").partition(".")[0]
        if module not in EXTRAS:
            raise
        raise ExportError(f"{subject} needs {module}: pip install 'rating-engine[{EXTRAS[module]}]'") from error
