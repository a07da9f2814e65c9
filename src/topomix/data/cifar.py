"""CIFAR-10, from its official binary files."""

import tarfile
from pathlib import Path

import numpy as np

from topomix.data.download import Source, fetch
from topomix.data.examples import Examples, LabelledData
from topomix.errors import TopomixError, located
from topomix.formats.compression import OPENERS, opened
from topomix.parallel import thread_map

_ARCHIVE = "cifar-10-binary.tar.gz"
CIFAR10 = Source("cifar10", "https://www.cs.toronto.edu/~kriz/", {_ARCHIVE: "md5:c32a1d4ab5d03f1284b67883e8d87530"})
_BATCHES = [*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin"]
_UNPACKED = "cifar-10-batches-bin"
_SHAPE, _RECORD_BYTES, _CLASSES = (3, 32, 32), 3073, 10


def load(folder: Path | None) -> LabelledData:
    """From the six batches, plain or compressed, or from their archive. The model sees x/255."""
    if folder is None or (folder / _ARCHIVE).is_file():
        archive = fetch(CIFAR10, _ARCHIVE) if folder is None else folder / _ARCHIVE
        *train, test = _from_archive(archive)
    else:
        *train, test = thread_map(_from_file, [_find(folder, name) for name in _BATCHES])
    return LabelledData(_examples(b"".join(train)), _examples(test), _CLASSES)


def _find(folder: Path, name: str) -> Path:
    for place in (folder, folder / _UNPACKED):
        for ending in ("", *OPENERS):
            if (path := place / f"{name}{ending}").is_file():
                return path
    raise TopomixError(f"{folder} holds neither {name}, plain or compressed, nor {_ARCHIVE}")


def _from_file(path: Path) -> bytes:
    with located(path), opened(path) as file:
        return _checked(file.read())


def _from_archive(path: Path) -> list[bytes]:
    contents = {}
    with located(path), opened(path) as file:
        try:
            with tarfile.open(fileobj=file, mode="r|") as archive:
                for member in archive:
                    if (name := Path(member.name).name) in _BATCHES and (batch := archive.extractfile(member)):
                        contents[name] = _checked(batch.read())
            return [contents[name] for name in _BATCHES]
        except (tarfile.TarError, KeyError) as error:
            raise TopomixError(f"the archive is damaged or incomplete ({error})") from None


def _checked(content: bytes) -> bytes:
    if not content or len(content) % _RECORD_BYTES or max(content[::_RECORD_BYTES]) >= _CLASSES:
        raise TopomixError("not a CIFAR-10 binary batch, or one that is cut off")
    return content


def _examples(content: bytes) -> Examples:
    records = np.frombuffer(content, np.uint8).reshape(-1, _RECORD_BYTES)
    return Examples(records[:, 1:].reshape(-1, *_SHAPE), records[:, 0].astype(np.int64), 1 / 255)
