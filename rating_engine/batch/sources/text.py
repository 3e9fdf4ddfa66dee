"""A text file as UTF-8 bytes, in blocks of whole lines."""

import codecs
import shutil
from typing import BinaryIO

from rating_engine.batch.errors import BookError
from rating_engine.batch.locations import BookFile
from rating_engine.batch.sniffing import codec_for, undecodable

BLOCK_BYTES = 8 * 2**20
SAMPLE_BYTES = 2**20
MAX_LINE_BYTES = 16 * 2**20


class TextFile:
    def __init__(self, file: BookFile, encoding: str | None) -> None:
        self.place, self.path = file.place, file.path
        start = self._start()
        codec = codec_for(start, encoding)
        ends_lines_with_returns = b"\r" in start and b"\n" not in start
        if codec != "utf-8" or ends_lines_with_returns:
            self.path = file.scratch()
            try:
                with (
                    file.path.open(encoding=codec, newline=None if ends_lines_with_returns else "") as original,
                    self.path.open("w", encoding="utf-8", newline="") as copy,
                ):
                    shutil.copyfileobj(original, copy)
            except UnicodeDecodeError as error:
                raise undecodable(self.place, error) from None
            except UnicodeError as error:
                raise BookError(f"{self.place}: {error}; check --encoding") from None
            start = self._start()
        if b"\0" in start[:2]:
            raise BookError(f"{self.place} is not UTF-8 text. If it is UTF-16, give --encoding utf-16-le")
        self.start = len(codecs.BOM_UTF8) * start.startswith(codecs.BOM_UTF8)
        self.size = self.path.stat().st_size
        with self.open(self.start) as stream:
            self.sample = self.decode(self.block(stream, SAMPLE_BYTES), 1)

    def _start(self) -> bytes:
        with self.path.open("rb") as stream:
            return stream.read(SAMPLE_BYTES)

    def open(self, offset: int) -> BinaryIO:
        stream = self.path.open("rb")
        stream.seek(offset)
        return stream

    def block(self, stream: BinaryIO, size: int | None = None) -> bytes:
        """About `size` bytes, up to the end of a line. Finding that end first saves copying the block."""
        start = stream.tell()
        stream.seek(start + (size or BLOCK_BYTES))
        self.line(stream)
        length = min(stream.tell(), self.size) - start
        stream.seek(start)
        block = stream.read(max(0, length))
        if len(block) < length:
            raise BookError(f"{self.place} was cut short while it was being read")
        return block

    def line(self, stream: BinaryIO) -> bytes:
        line = stream.readline(MAX_LINE_BYTES)
        if len(line) == MAX_LINE_BYTES:
            raise BookError(f"{self.place} has a line longer than the limit of {MAX_LINE_BYTES // 2**20} MiB")
        return line

    def progress(self, stream: BinaryIO) -> float:
        return 1 if stream.tell() >= self.size else stream.tell() / self.size

    def decode(self, lines: bytes, first_row: int) -> str:
        try:
            return lines.decode()
        except UnicodeDecodeError as error:
            row = first_row + lines.count(b"\n", 0, error.start)
            raise undecodable(f"{self.place}, row {row}", error) from None
