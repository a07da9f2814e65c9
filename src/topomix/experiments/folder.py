"""A comparison's output folder."""

import json
import os
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from topomix.errors import TopomixError
from topomix.experiments.comparison import Comparison
from topomix.formats.atomic import replacing

RESULTS = "results.csv"
SETTINGS = "settings.json"
FIGURE = "accuracy.png"
FORMAT = "topomix-results"
VERSION = 1


def check_free(folder: Path, overwrite: bool) -> None:
    """Refuse, before any work is done, a folder that holds results or cannot be written."""
    nearest = next(path for path in (folder, *folder.resolve().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise TopomixError(f"{folder}: cannot write results here, since {nearest} is not a writable folder")
    taken = [name for name in (RESULTS, SETTINGS, FIGURE) if (folder / name).exists()]
    if taken and not overwrite:
        raise TopomixError(f"{folder / taken[0]} exists already; choose another folder, or add --overwrite")


def save(comparison: Comparison, folder: Path) -> None:
    """Write the results, and the settings that repeat them."""
    record = {
        "format": FORMAT,
        "version": VERSION,
        "command": comparison.settings.command(),
        "settings": asdict(comparison.settings),
        "versions": {package: version(package) for package in ("topomix", "numpy", "scipy", "torch")},
    }
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(folder / RESULTS) as scratch:
        comparison.results.to_csv(scratch, index=False)
    with replacing(folder / SETTINGS) as scratch:
        scratch.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
