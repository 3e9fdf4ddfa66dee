"""The parts of an .xlsx, .xlsm or .xlsb file, which is a zip archive."""

import posixpath
from typing import IO
from xml.etree import ElementTree
from zipfile import ZipFile


class Package:
    def __init__(self, archive: ZipFile) -> None:
        self.archive = archive
        self.entries = {name.replace("\\", "/").lower(): name for name in archive.namelist()}
        self.workbook = next((path for _, kind, path in self._links("") if kind == "officeDocument"), "xl/workbook.xml")
        self.links = self._links(self.workbook)

    def __contains__(self, path: str) -> bool:
        return path.lower() in self.entries

    def entry(self, path: str) -> str:
        """Writers disagree on letter case and on the slash."""
        return self.entries[path.lower()]

    def open(self, path: str) -> IO[bytes]:
        return self.archive.open(self.entry(path))

    def read(self, path: str) -> bytes:
        return self.archive.read(self.entry(path))

    def linked(self, link_id: str) -> str:
        return {found: path for found, _, path in self.links}[link_id]

    def shared(self, kind: str) -> bytes:
        """The workbook's `styles` or `sharedStrings`, or nothing if it has none."""
        usual = f"xl/{kind}{posixpath.splitext(self.workbook)[1]}"
        path = next((path for _, found, path in self.links if found == kind), usual)
        return self.read(path) if path in self else b""

    def _links(self, part: str) -> list[tuple[str, str, str]]:
        """The id, kind and path of each part that this one refers to."""
        folder, name = posixpath.split(part)
        if (listing := posixpath.join(folder, "_rels", f"{name}.rels")) not in self:
            return []
        return [
            (
                link.attrib["Id"],
                posixpath.basename(link.attrib["Type"]),
                posixpath.normpath(posixpath.join(folder, link.attrib["Target"])).lstrip("/"),
            )
            for link in ElementTree.fromstring(self.read(listing))
        ]
