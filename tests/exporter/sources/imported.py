"""Imports a file with some content, from a folder that is then thrown away."""

from pathlib import Path
from tempfile import TemporaryDirectory

import exporter


def imported(file_name, content, **options):
    with TemporaryDirectory() as folder:
        (path := Path(folder, file_name)).write_text(content, "utf-8")
        return exporter.read(path, quiet=True, **options)
