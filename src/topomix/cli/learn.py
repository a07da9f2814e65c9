"""topomix learn"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import topomix
from topomix.cli.measures import measure, show_measures
from topomix.cli.options import Decimal, Degree, Lam, NodeColumn, Overwrite, Seed
from topomix.cli.terminal import progress_bar, say
from topomix.errors import TopomixError


def learn(
    counts: Annotated[Path, Argument(help="A table of label counts: a row a node, a column a class.")],
    degree: Degree,
    output: Annotated[Path | None, Option("--output", "-o", help="Where to save the graph.")] = None,
    method: Annotated[str, Option(help="stl-fw.")] = "stl-fw",
    lam: Lam = None,
    seed: Seed = 0,
    exact: Annotated[bool, Option("--exact", help="Solve assignments whole at any size, in cubic time.")] = False,
    node_column: NodeColumn = None,
    decimal: Decimal = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn a topology from each node's label counts."""
    from topomix.formats.counts import read

    if output is not None:
        check_graph_output(output, overwrite)
    reading = read(counts, node_column, decimal)
    with progress_bar("Learning") as progress:
        graph = topomix.learn(
            reading.profile, degree, method=method, lam=lam, seed=seed, exact=exact or None, progress=progress
        )
    if output is not None:
        graph.save(output)
    say(f"Read {reading.description}.")
    show_measures(method, *measure(graph, reading.profile, lam))
    say(f"Saved {output}." if output else "Not saved: add -o graph.json to keep this graph.")


def check_graph_output(path: Path, overwrite: bool) -> None:
    """A new graph may replace an older one, but no other file unasked."""
    from topomix.formats.graph_file import is_graph_file

    if not path.resolve().parent.is_dir():
        raise TopomixError(f"{path}: cannot write, since there is no folder {path.parent}")
    if path.is_file() and path.stat().st_size and not (overwrite or is_graph_file(path)):
        raise TopomixError(f"{path} exists and is not a graph file; choose another name, or add --overwrite")
