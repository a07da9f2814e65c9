"""topomix demo"""

from itertools import count
from pathlib import Path
from typing import Annotated

from typer import Option

from topomix.cli.compare import run_comparison
from topomix.cli.options import Overwrite
from topomix.cli.terminal import say
from topomix.experiments.settings import Settings

DEMO = Settings(
    data="digits",
    nodes=50,
    topologies=("schedule", "drift", "stl-fw", "random-directed", "random", "complete"),
    epochs=100,
    eval_every=5,
    lr=0.3,
    seeds=3,
)


def demo(
    output: Annotated[
        Path | None, Option("--output", "-o", help="The folder for results.  [default: a new topomix-demo]")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """See what a learned topology gains, in seconds and without a network."""
    from topomix.experiments.folder import Folder

    if output is None:
        folders = (Path("topomix-demo" if number == 1 else f"topomix-demo-{number}") for number in count(1))
        output = next(folder for folder in folders if overwrite or not folder.exists())
    say(
        f"{DEMO.nodes} nodes, each with about two of the ten digits, train one classifier by averaging with "
        f"{DEMO.degree} peers a step."
    )
    run_comparison(DEMO, Folder(output, overwrite))
