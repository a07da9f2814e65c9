"""The errors that topomix raises. Each message is one line that names the cause."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class TopomixError(ValueError):
    """The input or the settings cannot be used."""


class DivergedError(TopomixError):
    """A site's own model is no longer finite."""


class PeerLostError(ConnectionError):
    """An exchange between processes failed, with the process `rank` if that is known."""

    def __init__(self, rank: int | None) -> None:
        super().__init__(f"lost the connection to {'another process' if rank is None else f'rank {rank}'}")
        self.rank = rank


class MissingExtraError(ImportError):
    """A feature needs packages that are not installed."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put `place`, such as a file's name, before the message of any TopomixError."""
    try:
        yield
    except TopomixError as error:
        raise TopomixError(f"{place}: {error}") from None


@contextmanager
def needs_train_extra() -> Iterator[None]:
    """Turn a failed import into the instruction to install the `train` extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"training needs {error.name}, which is not installed; "
            'run pip install ".[train]" in the topomix checkout to get topomix[train]'
        ) from None


def some_of(names: Iterable[object], most: int = 5) -> str:
    """Quote the first few names for a message, and count the rest."""
    names = list(names)
    shown = ", ".join(repr(str(name)) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
