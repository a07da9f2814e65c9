"""topomix reproduce"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from topomix.cli.options import CheckpointSeconds, Overwrite
from topomix.cli.settings import given, takes_settings
from topomix.cli.terminal import progress_bar, say, show_table

TABLE = "published.csv"
_CHANGEABLE = ("data_dir", "topologies", "epochs", "seeds", "first_seed", "init", "precision", "device", "test_size")


@takes_settings(_CHANGEABLE, defaults=False)
def reproduce(
    experiment: Annotated[str, Argument(help="ring, mean-estimation, mnist, cifar10 or lambda.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="The folder.  [default: reproduce-EXPERIMENT]")
    ] = None,
    quick: Annotated[bool, Option("--quick", help="Run a small version, to check that it works.")] = False,
    overwrite: Overwrite = False,
    checkpoint_seconds: CheckpointSeconds = 30,
    **chosen: Any,
) -> None:
    """Repeat an experiment of Le Bars et al. (2023), and set its published values beside the measured ones."""
    import topomix
    from topomix.experiments.folder import FIGURE, REPORT, RESULTS, SETTINGS, Folder
    from topomix.formats.spreadsheet import write_csv
    from topomix.report.curves import curves_figure, synthetic_figure
    from topomix.report.figures import save_figure
    from topomix.report.tables import paper_table

    folder = Folder(output or Path(f"reproduce-{experiment}"), overwrite, checkpoint_seconds)
    folder.check_free((RESULTS, SETTINGS, FIGURE, REPORT, TABLE, "figure.png"))
    with progress_bar("Reproducing") as progress:
        result = topomix.reproduce(experiment, quick=quick, folder=folder, progress=progress, **given(chosen))
    if result.comparison is None:
        folder.path.mkdir(parents=True, exist_ok=True)
        write_csv(result.curves, folder.path / RESULTS)
        figure, name = synthetic_figure(result.curves), "figure.png"
    else:
        folder.save(result.comparison.settings, result.curves)
        figure, name = curves_figure(result.curves), FIGURE
    write_csv(result.table, folder.path / TABLE)
    save_figure(figure, folder.path / name)
    show_table(*paper_table(result.table))
    if quick:
        say("This was the quick version, whose values are not those of the paper's setting.")
    say(f"Saved {folder.path / name}, with {TABLE} and {RESULTS} beside it.")
