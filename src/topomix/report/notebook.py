"""How a Topology and a Run show themselves in a notebook."""

from typing import TYPE_CHECKING

from topomix.report.page import Section, in_notebook, render
from topomix.topology import Topology

if TYPE_CHECKING:
    from topomix.training import Run


def topology_html(graph: Topology) -> str:
    return in_notebook(render(repr(graph), [], {"graph": graph}), height=760)


def run_html(run: "Run") -> str:
    from topomix.report.curves import curves_figure

    last = run.history.iloc[-1]
    table = ["", "at the end"], [[str(name), f"{value:.4g}"] for name, value in last.items()]
    sections = [Section("Last evaluation", "The run diverged." if run.diverged else "", table)]
    if "loss_mean" in run.history:
        sections.insert(
            0, Section("By epoch", figure=curves_figure(run.history.assign(topology="run", diverged=run.diverged)))
        )
    return in_notebook(render(f"A run of {len(run.nodes):,} nodes", sections), height=620)
