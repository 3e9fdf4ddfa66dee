"""The files of a manual."""

import os
from difflib import get_close_matches
from pathlib import Path, PurePosixPath

from exporter.errors import ExportError

MANUAL_FILE = "plan.yaml"


class Files:
    """Finds the manual's YAML file and those that it names, and remembers which were read."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.manual = _manual_in(Path(folder))
        self.folder = self.manual.parent
        self.read = {self.manual.resolve()}

    def find(self, name: str) -> Path:
        """A name is relative to the manual's folder, with either kind of slash."""
        path = self.folder / name.replace("\\", "/")
        if not os.path.isfile(path):
            near = get_close_matches(path.name, os.listdir(path.parent) if os.path.isdir(path.parent) else (), 1, 0.8)
            hint = f"; did you mean {near[0]!r}?" if near and near[0] != path.name else ""
            raise ExportError(f"there is no file {name!r}{hint}")
        self.read.add(path.resolve())
        return path

    @staticmethod
    def label(name: str) -> str:
        """What the plan records. An absolute path would make it differ from one machine to the next."""
        path = PurePosixPath(name.replace("\\", "/"))
        return path.name if Path(name).is_absolute() else str(path)


def _manual_in(folder: Path) -> Path:
    if folder.is_file():
        return folder
    if not folder.is_dir():
        raise ExportError(f"{folder}: there is no such folder")
    if (folder / MANUAL_FILE).is_file():
        return folder / MANUAL_FILE
    found = sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in (".yaml", ".yml"))
    if len(found) != 1:
        others = f"; name one of {', '.join(path.name for path in found)}" if found else ""
        raise ExportError(f"{folder} has no {MANUAL_FILE}{others}")
    return found[0]
