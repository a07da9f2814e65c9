"""Everything that decides a comparison's results."""

import shlex
from dataclasses import asdict, dataclass, field
from typing import Any

from topomix.errors import TopomixError


def _option(default: Any, description: str) -> Any:
    return field(default=default, metadata={"help": description})


@dataclass(frozen=True)
class Settings:
    """The options of `topomix compare`, under the same names."""

    data: str = _option("digits", "digits, mnist, fashion-mnist, cifar10, or a file of examples: CSV, Parquet, .npz.")
    data_dir: str | None = _option(None, "The folder with a built-in data set's files; without it they are downloaded.")
    train_size: int | None = _option(None, "Use only this many training examples.")
    test_size: int | None = _option(None, "Use only this many test examples.")
    label_column: str | None = _option(None, "A file's column of labels, if not called label, y, target or class.")
    nodes: int = _option(100, "The number of nodes.")
    split: str = _option("shards:2", "shards:S, dirichlet:A, iid, rotate:G, swap:G, or column:NAME for a file's nodes.")
    model: str = _option("linear", "linear, mlp, mlp:200x100, gn-lenet, or package.module:function.")
    loss: str = _option("cross-entropy", "cross-entropy; mse or mae, for regression; or package.module:function.")
    regression: bool = _option(False, "A file's labels are numbers to predict, for a loss of your own.")
    metrics: tuple[str, ...] = _option((), "More measures to record, named as losses are.")

    topologies: tuple[str, ...] = _option(
        ("drift", "stl-fw", "random", "complete"),
        "Any of drift, schedule, online, stl-fw, random, random-directed, epidemic, ring, exponential, "
        "one-peer-exponential, base, d-cliques, matcha, complete, or a graph's file. drift:5 has a degree of its own, "
        "and complete+local:4+adam its own local steps and rule.",
    )
    degree: int = _option(2, "Messages that a node sends, and receives, in a step.")
    lam: float | None = _option(None, "λ, the weight of gradient noise against unlike data.  [default: 0.1]")
    period: int | None = _option(None, "The length of a schedule.  [default: 24]")
    undirected: bool = _option(False, "Learn graphs whose links are two-way.")
    links: str | None = _option(None, "The only pairs that learned graphs may use: a table of two nodes a row.")
    replan_every: int = _option(1, "The steps between the plans of online.")
    profile: str = _option("labels", "What graphs are learned from: labels, features or gradients.")
    weighting: str | None = _option(None, "nodes, or samples for the pooled loss.  [default: the graph's, or nodes]")

    rule: str = _option("dsgd", "dsgd, mix-first, overlap, adam, gradient-tracking, quasi-global or exact-diffusion.")
    momentum: float | None = _option(None, "The rule's momentum.  [default: 0; 0.9 for adam and quasi-global]")
    weight_decay: float = _option(0.0, "Adds this times the parameters to each gradient.")
    local_steps: int = _option(1, "Mix only at every so many steps.")
    epochs: int = _option(100, "Passes over a node of mean size.")
    lr: float = _option(0.1, "The step size.")
    lr_schedule: str = _option("constant", "constant, linear, cosine or step.")
    batch_size: int = _option(128, "Examples a node a step.")
    init: str = _option("equal", "equal: one random start for all nodes. independent: one each.")
    precision: str = _option("full", "full, or bf16 to run the model in bfloat16.")
    device: str | None = _option(None, "cpu, cuda or cuda:N.  [default: a GPU if there is one]")

    attack: str | None = _option(None, "sign-flip, alie, dissensus, stealth, mimic or lying.")
    attackers: int | None = _option(None, "How many nodes attack.  [default: a tenth]")
    defense: str = _option("none", "none, clipping, trimmed-mean or audit.")

    score_on: str = _option("common", "common: one test set. own: a fifth of each node's own examples.")
    eval_every: int | None = _option(None, "Epochs between evaluations.  [default: a tenth of the run]")
    eval_nodes: int | None = _option(None, "Score only this many nodes until the last evaluation.")
    eval_examples: int | None = _option(None, "Score on only this many examples until the last evaluation.")
    track: bool = _option(False, "Also record the neighbourhood heterogeneity H.")
    seeds: int = _option(1, "How many seeds to run.")
    first_seed: int = _option(0, "The first of those seeds.")

    def __post_init__(self) -> None:
        if not self.topologies or len(set(self.topologies)) < len(self.topologies):
            raise TopomixError(f"topologies must name each one once, not {','.join(self.topologies)!r}")

    def command(self) -> str:
        """The command that repeats the comparison, but for its output folder."""
        words = ["topomix", "compare"]
        for name, value in asdict(self).items():
            if value is None or value is False or value == ():
                continue
            words.append(f"--{name.replace('_', '-')}")
            if value is not True:
                words.append(",".join(value) if isinstance(value, tuple | list) else str(value))
        return shlex.join(words)
