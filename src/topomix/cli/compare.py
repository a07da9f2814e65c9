"""topomix compare"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from topomix.cli.options import CheckpointSeconds, Overwrite
from topomix.cli.settings import given, takes_settings
from topomix.cli.terminal import progress_bar, say, show_table
from topomix.experiments.settings import Settings

if TYPE_CHECKING:
    from topomix.experiments.comparison import Comparison
    from topomix.experiments.folder import Folder


@takes_settings()
def compare(
    output: Annotated[Path, Option("--output", "-o", help="The folder for results.")] = Path("results"),
    overwrite: Overwrite = False,
    checkpoint_seconds: CheckpointSeconds = 30,
    **chosen: Any,
) -> None:
    """Train over several topologies, and compare them. After an interruption, the same command carries on."""
    from topomix.experiments.folder import Folder

    run_comparison(Settings(**given(chosen)), Folder(output, overwrite, checkpoint_seconds))


def run_comparison(settings: Settings, folder: "Folder") -> None:
    from topomix.experiments import comparison

    folder.check_free()
    with progress_bar("Training") as progress:
        outcome = comparison.compare(settings, folder, progress)
    finish(outcome, folder)


def finish(outcome: "Comparison", folder: "Folder") -> None:
    from topomix.experiments.folder import FIGURE, MODELS, RESULTS, SETTINGS
    from topomix.report.curves import curves_figure
    from topomix.report.figures import save_figure

    folder.save(outcome.settings, outcome.results)
    save_figure(curves_figure(outcome.results), folder.path / FIGURE)
    _show_summary(outcome)
    say(f"Saved {folder.path / FIGURE}, with {RESULTS}, {SETTINGS} and {MODELS}/ beside it.")


def _show_summary(outcome: "Comparison") -> None:
    from topomix.report.tables import summary_table

    summary = outcome.summary()
    show_table(*summary_table(outcome.results))
    for label, row in summary[summary["over_budget"] > 0].iterrows():
        say(f"{label} uses degree {row.degree:.0f}, which is more than was asked for.")
    if summary["diverged"].any():
        say("A run diverged: try a smaller --lr.")
