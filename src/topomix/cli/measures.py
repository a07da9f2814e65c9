"""A graph's measures beside those of a random graph, as `learn` and `inspect` show them."""

from typing import TYPE_CHECKING

from topomix.cli.terminal import say, show_table

if TYPE_CHECKING:
    from topomix import Analysis, Profile, Topology

_ROWS = {
    "degree": "degree",
    "peers": "distinct peers",
    "bias": "bias (lower is better)",
    "g": "g (lower is better)",
    "drift": "drift (lower is better)",
    "p": "p (higher is better)",
}


def measure(graph: "Topology", profile: "Profile | None", lam: float | None) -> tuple["Analysis", "Analysis"]:
    """The analysis of `graph`, and that of a random directed graph of its degree."""
    from topomix import analyze
    from topomix.graphs import random_directed

    own = analyze(graph, profile, lam=lam)
    rival = random_directed(graph.nodes, max(own.degree, 1))
    return own, analyze(rival, profile, lam=own.lam, weighting=graph.origin.get("weighting"))


def measures_table(title: str, own: "Analysis", random: "Analysis") -> tuple[list[str], list[list[str]]]:
    rows = [
        [label, *(_figure(getattr(analysis, name)) for analysis in (own, random))]
        for name, label in _ROWS.items()
        if getattr(own, name) is not None
    ]
    return ["", title, "random directed"], rows


def show_measures(title: str, own: "Analysis", random: "Analysis") -> None:
    show_table(*measures_table(title, own, random))
    if not own.connected:
        say("This graph is in pieces: its nodes can never agree on one model.")


def _figure(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:.3g}"
