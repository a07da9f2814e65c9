"""topomix compare"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

from topomix.cli.options import Degree, Lam, Overwrite, Period, Undirected, Weighting
from topomix.cli.terminal import progress_bar, say, show_table
from topomix.experiments.settings import Settings

if TYPE_CHECKING:
    from topomix.experiments.comparison import Comparison


def compare(
    context: Context,
    output: Annotated[Path, Option("--output", "-o", help="The folder for results.")] = Path("results"),
    data: Annotated[str, Option(help="digits, mnist or fashion-mnist.")] = Settings.data,
    data_dir: Annotated[str | None, Option(help="The data set's files; without it they are downloaded.")] = None,
    train_size: Annotated[int | None, Option(help="Use only this many training examples.")] = None,
    nodes: Annotated[int, Option(help="The number of nodes.")] = Settings.nodes,
    split: Annotated[str, Option(help="shards:S, dirichlet:A or iid.")] = Settings.split,
    model: Annotated[str, Option(help="linear, mlp, or mlp:200x100 for those hidden widths.")] = Settings.model,
    topologies: Annotated[
        str,
        Option(
            help="Any of drift, schedule, stl-fw, random, random-directed, epidemic, ring, exponential, "
            "one-peer-exponential, base, complete. drift:5 has a degree of its own."
        ),
    ] = ",".join(Settings.topologies),
    degree: Degree = Settings.degree,
    lam: Lam = None,
    period: Period = None,
    undirected: Undirected = False,
    weighting: Weighting = Settings.weighting,
    epochs: Annotated[int, Option(help="Passes over a node of mean size.")] = Settings.epochs,
    eval_every: Annotated[int | None, Option(help="Epochs between evaluations.  [default: a tenth]")] = None,
    lr: Annotated[float, Option(help="The step size.")] = Settings.lr,
    lr_schedule: Annotated[str, Option(help="constant, linear, cosine or step.")] = Settings.lr_schedule,
    batch_size: Annotated[int, Option(help="Examples a node a step.")] = Settings.batch_size,
    seeds: Annotated[int, Option(help="How many seeds to run.")] = Settings.seeds,
    first_seed: Annotated[int, Option(help="The first of those seeds.")] = Settings.first_seed,
    overwrite: Overwrite = False,
) -> None:
    """Train over several topologies, and compare their accuracy."""
    chosen = {name: value for name, value in context.params.items() if name not in ("output", "overwrite")}
    chosen["topologies"] = tuple(label.strip() for label in topologies.split(",") if label.strip())
    run_comparison(Settings(**chosen), output, overwrite)


def run_comparison(settings: Settings, output: Path, overwrite: bool) -> None:
    from topomix.experiments import comparison, folder
    from topomix.report.curves import accuracy_figure
    from topomix.report.figures import save_figure

    folder.check_free(output, overwrite)
    with progress_bar("Training") as progress:
        outcome = comparison.compare(settings, progress)
    folder.save(outcome, output)
    save_figure(accuracy_figure(outcome.results), output / folder.FIGURE)
    _show_summary(outcome)
    say(f"Saved {output / folder.RESULTS}, {output / folder.SETTINGS} and {output / folder.FIGURE}.")


def _show_summary(outcome: "Comparison") -> None:
    from rich.filesize import decimal as file_size

    summary, seeds = outcome.summary(), outcome.settings.seeds
    rows = []
    for label, row in summary.iterrows():
        spread = f" ± {100 * row.accuracy_std:.1f}" if seeds > 1 else ""
        scores = [f"{row.accuracy_mean:.1%}{spread}", f"{row.accuracy_min:.1%}", f"{row.loss_mean:.3g}"]
        if row.diverged:
            scores = [f"diverged ({row.diverged:.0f} of {seeds})", "", ""]
        rows.append([str(label), f"{row.degree:.0f}", f"{row.peers:.0f}", *scores, file_size(int(row.bytes_sent))])
    show_table(["topology", "degree", "peers", "mean accuracy", "worst node", "loss", "sent"], rows)
    if summary["diverged"].any():
        say("A run diverged: try a smaller --lr.")
