"""`simulate`: every node in one process."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import nn
from torch.nn.functional import cross_entropy

from topomix.errors import TopomixError, some_of
from topomix.progress import Progress, silent
from topomix.topology import Process, Topology
from topomix.training.job import Job, Options
from topomix.training.mixing import Aggregator, Planner, weighted_mean
from topomix.training.objective import Measure
from topomix.training.rules import DSGD, Rule
from topomix.training.run import Run
from topomix.training.step_sizes import StepSize


def simulate(
    make_model: Callable[[], nn.Module],
    node_datasets: Sequence[Any] | Mapping[str, Any],
    graph: Planner | Any,
    *,
    test: Any = None,
    epochs: int = 10,
    lr: StepSize = 0.1,
    lr_schedule: str = "constant",
    batch_size: int = 128,
    eval_every: int | None = None,
    seed: int = 0,
    loss: Measure = cross_entropy,
    metrics: Mapping[str, Measure] | None = None,
    rule: Rule = DSGD(),
    aggregator: Aggregator = weighted_mean,
    weighting: str | None = None,
    relays: bool = False,
    progress: Progress = silent,
) -> Run:
    """Train one model a node, each on its own data, mixing over `graph` at every step.

    Args:
        make_model: Builds the module. All nodes start from one such model.
        node_datasets: A data set a node, in the graph's order or by name: a pair (inputs, targets) of arrays,
            or a map-style Dataset of such pairs.
        graph: A Topology; a matrix; a list of matrices to cycle through; a function from the step to its
            matrix; or a planner.
        test: The data set on which each node's own model is scored.
        epochs: An epoch is ⌈mean node size / batch_size⌉ steps.
        lr: The step size: a number, a list with one a step, or a function of the step.
        lr_schedule: Scales `lr` over the run: "constant", "linear", "cosine" or "step".
        eval_every: Epochs between evaluations; by default a tenth of the run. The start and the end are
            always evaluated.
        seed: Fixes the initial model, the batches and dropout.
        loss: From a batch's outputs and targets to their mean loss.
        metrics: More such functions, by name. The default is accuracy, when the targets are labels.
        rule: The update rule.
        aggregator: How a node combines the rows that it receives.
        weighting: "nodes" minimises the mean of the nodes' losses, "samples" the loss of their pooled data. By
            default it is what the graph was learned for.
        relays: Allow nodes with no examples, which only pass models on. A graph learned with relays does so.
        progress: Called with the fraction done.
    """
    planner = _as_planner(graph, node_datasets)
    if isinstance(node_datasets, Mapping):
        by_name = {str(name): dataset for name, dataset in node_datasets.items()}
        if strays := by_name.keys() ^ set(planner.nodes):
            raise TopomixError(f"the graph and the data sets do not both have node {some_of(sorted(strays))}")
        node_datasets = [by_name[name] for name in planner.nodes]
    if len(node_datasets) != len(planner.nodes):
        raise TopomixError(f"the graph has {len(planner.nodes)} nodes, but there are {len(node_datasets)} data sets")
    origin = getattr(planner, "origin", {})
    weighting, relays = weighting or origin.get("weighting", "nodes"), relays or origin.get("relays", False)
    options = Options(
        epochs, lr, lr_schedule, batch_size, eval_every, seed, loss, metrics, rule, aggregator, weighting, relays
    )
    return Job(make_model, node_datasets, planner, test, options).run(progress)


def _as_planner(graph: Any, datasets: Sequence[Any] | Mapping[str, Any]) -> Planner:
    if hasattr(graph, "matrix") and hasattr(graph, "nodes"):
        planner: Planner = graph
        return planner
    names = list(datasets) if isinstance(datasets, Mapping) else None
    return Process(graph, names or len(datasets)) if callable(graph) else Topology(graph, names)
