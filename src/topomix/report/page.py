"""The report: one HTML page that needs nothing else."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from topomix.formats.atomic import replacing
from topomix.profile import Profile
from topomix.report.graph_view import graph_view
from topomix.topology import Topology

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from topomix.experiments.comparison import Comparison
    from topomix.report.tables import Table

_TEMPLATES = Environment(loader=PackageLoader("topomix.report"), autoescape=True, undefined=StrictUndefined)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
_MOST_GRAPHS = 12


@dataclass(frozen=True)
class Section:
    title: str
    note: str = ""
    table: "Table | None" = None
    figure: "Figure | None" = None

    @property
    def image(self) -> str:
        from topomix.report.figures import data_uri

        return "" if self.figure is None else data_uri(self.figure)


def render(
    title: str,
    sections: Sequence[Section],
    graphs: Mapping[str, Any] | None = None,
    profile: Profile | None = None,
    command: str | None = None,
) -> str:
    """`graphs` that are chosen during training have no one picture, and are left out."""
    fixed = [(label, graph) for label, graph in (graphs or {}).items() if isinstance(graph, Topology)]
    views = [{"label": label, **graph_view(graph, profile)} for label, graph in fixed[:_MOST_GRAPHS]]
    return _TEMPLATES.get_template("page.html").render(title=title, sections=sections, views=views, command=command)


def comparison_page(comparison: "Comparison", first: Sequence[Section] = (), target: float | None = None) -> str:
    from topomix.report.curves import curves_figure
    from topomix.report.tables import demotions_table, summary_table, target_table

    results, settings = comparison.results, comparison.settings
    seeds = (
        "One seed." if settings.seeds == 1 else f"Lines are means over {settings.seeds} seeds, and bands their range."
    )
    goal, reached = target_table(results, target)
    sections = [
        *first,
        Section(
            "At the end", "Each node's own model is scored. ± is the deviation over seeds.", summary_table(results)
        ),
        Section("By epoch", seeds, figure=curves_figure(results)),
        Section("By traffic", figure=curves_figure(results, "bytes_sent")),
        Section(f"To reach a mean {goal}", "The first evaluation at which the mean over seeds does.", reached),
    ]
    if len(comparison.demotions):
        sections.append(Section("Demoted by the audit", table=demotions_table(comparison.demotions)))
    title = f"{settings.data} over {len(comparison.profile.nodes):,} nodes, split {settings.split}"
    return render(title, sections, comparison.graphs, comparison.profile, settings.command())


def in_notebook(page: str, height: int) -> str:
    """A frame keeps the page's styles and script apart from the notebook's."""
    return _TEMPLATES.get_template("frame.html").render(page=page, height=height)


def save_page(page: str, path: str | PathLike[str]) -> None:
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
