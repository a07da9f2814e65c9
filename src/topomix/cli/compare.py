"""topomix compare"""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Exit, Option

from topomix.checks import whole_number
from topomix.cli.launcher import is_launched, launch
from topomix.cli.options import CheckpointSeconds, Overwrite
from topomix.cli.settings import given, takes_settings
from topomix.cli.terminal import progress_bar, say, show_table
from topomix.experiments.settings import Settings
from topomix.progress import silent

if TYPE_CHECKING:
    from topomix.experiments.comparison import Comparison
    from topomix.experiments.folder import Folder
    from topomix.training.distributed.transport import Distributed


@takes_settings()
def compare(
    context: Context,
    output: Annotated[Path, Option("--output", "-o", help="The folder for results.")] = Path("results"),
    overwrite: Overwrite = False,
    processes: Annotated[int, Option(help="Spread the nodes over this many processes.")] = 1,
    checkpoint_seconds: CheckpointSeconds = 30,
    **chosen: Any,
) -> None:
    """Train over several topologies, and compare them. After an interruption, the same command carries on."""
    from topomix.experiments.folder import Folder

    settings, folder = Settings(**given(chosen)), Folder(output, overwrite, checkpoint_seconds)
    if is_launched():
        from topomix.training.distributed import join

        with join(settings.device) as transport:
            run_comparison(settings, folder, transport)
    elif whole_number("processes", processes, 1) > 1:
        folder.check_free()
        raise Exit(launch(context.obj, processes))
    else:
        run_comparison(settings, folder)


def run_comparison(settings: Settings, folder: "Folder", transport: "Distributed | None" = None) -> None:
    from topomix.experiments import comparison

    leads = transport is None or transport.rank == 0
    folder.check_free()
    with progress_bar("Training") if leads else nullcontext(silent) as progress:
        outcome = comparison.compare(settings, folder, progress, transport)
    if transport is not None:
        folder.keep_models(transport.rank)
        transport.wait_for_all()
    if leads:
        finish(outcome, folder)


def finish(outcome: "Comparison", folder: "Folder") -> None:
    from topomix.experiments.folder import DEMOTIONS, FIGURE, MODELS, RESULTS, SETTINGS
    from topomix.formats.spreadsheet import write_csv
    from topomix.report.curves import curves_figure
    from topomix.report.figures import save_figure

    folder.save(outcome.settings, outcome.results)
    save_figure(curves_figure(outcome.results), folder.path / FIGURE)
    _show_summary(outcome)
    if "demoted" in outcome.results:
        write_csv(outcome.demotions, folder.path / DEMOTIONS)
        for label, row in outcome.summary().dropna(subset="demoted").iterrows():
            say(f"{label}: the audit demoted {row.demoted:.3g} nodes a run, {row.demoted_honest:.3g} of them honest.")
        say(f"{DEMOTIONS} says who, and when.")
    say(f"Saved {folder.path / FIGURE}, with {RESULTS}, {SETTINGS} and {MODELS}/ beside it.")


def _show_summary(outcome: "Comparison") -> None:
    from topomix.report.tables import summary_table

    summary = outcome.summary()
    show_table(*summary_table(outcome.results))
    for label, row in summary[summary["over_budget"] > 0].iterrows():
        say(f"{label} uses degree {row.degree:.0f}, which is more than was asked for.")
    if summary["diverged"].any():
        say("A run diverged: try a smaller --lr.")
