"""Opening a file that its name says is compressed."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import IO, Any

from topomix.errors import TopomixError


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise TopomixError(f"the archive must hold one file, not {len(names)}")
        return archive.open(names[0])


OPENERS: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _only_member}


@contextmanager
def opened(path: str | PathLike[str]) -> Iterator[IO[bytes]]:
    """The file's plain bytes. Failures to read them become one-line errors."""
    path = Path(path)
    try:
        with OPENERS.get(path.suffix.lower(), partial(open, mode="rb"))(path) as file:
            yield file
    except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, gzip.BadGzipFile) as error:
        raise TopomixError(f"the file is damaged or cut off ({error})") from None
    except OSError as error:
        raise TopomixError(f"cannot read: {error.strerror or error}") from None


def inner_suffix(path: str | PathLike[str]) -> str:
    """The ending that says what the file holds: .csv for counts.csv.gz."""
    path = Path(path)
    return (path.with_suffix("") if path.suffix.lower() in OPENERS else path).suffix.lower()
