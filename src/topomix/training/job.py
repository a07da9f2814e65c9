"""One training run, put together from its parts."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from topomix.checks import whole_number
from topomix.errors import TopomixError, located
from topomix.profile import loss_weights
from topomix.progress import Progress, silent
from topomix.training.batches import Batches, node_keys
from topomix.training.fit import try_out
from topomix.training.flat import FlatModule, seeded
from topomix.training.gradients import choose_backend
from topomix.training.loop import Loop, State
from topomix.training.mixing import Aggregator, Mixer, Planner, weighted_mean
from topomix.training.node_data import node_data
from topomix.training.objective import Measure, Objective
from topomix.training.rules import DSGD, Rule
from topomix.training.run import Run
from topomix.training.scoring import Scorer, accuracy
from topomix.training.step_sizes import StepSize, step_size_schedule

# A classifier's loss can grow for ever without overflowing, so this much growth also counts as divergence.
_BLOWN_UP = 100


@dataclass(frozen=True)
class Options:
    """How to train. `simulate` describes each."""

    epochs: int = 10
    lr: StepSize = 0.1
    lr_schedule: str = "constant"
    batch_size: int = 128
    eval_every: int | None = None
    seed: int = 0
    loss: Measure = cross_entropy
    metrics: Mapping[str, Measure] | None = None
    rule: Rule = DSGD()
    aggregator: Aggregator = weighted_mean
    weighting: str = "nodes"
    relays: bool = False

    def __post_init__(self) -> None:
        whole_number("epochs", self.epochs, 1)
        whole_number("batch size", self.batch_size, 1)
        whole_number("seed", self.seed, 0)
        if self.eval_every is not None:
            whole_number("eval every", self.eval_every, 1)


class Job:
    def __init__(
        self,
        make_model: Callable[[], nn.Module],
        datasets: Sequence[Any],
        planner: Planner,
        test: Any,
        options: Options,
    ) -> None:
        self.options, self.nodes = options, planner.nodes
        block = range(len(self.nodes))
        self.model = FlatModule(seeded(make_model, options.seed))
        parameters, buffers = (row.repeat(len(block), 1) for row in self.model.rows_of(self.model.module))
        self.state = State(0, parameters, buffers, options.rule.reset(parameters))

        data = node_data(datasets, [f"node {name!r}" for name in self.nodes], self.model.dtype)
        weights = loss_weights(data.sizes, options.weighting, self.nodes, options.relays)
        sample, labelled = try_out(self.model, data, options.loss)
        backend = choose_backend(self.model, data, Objective(options.loss), node_keys(options.seed, block), sample)
        self.epoch_steps = math.ceil(data.sizes.mean() / options.batch_size)
        self.loop = Loop(
            backend,
            Batches(data.sizes, block, options.batch_size, options.seed),
            options.rule,
            Mixer(planner, aggregator=options.aggregator),
            step_size_schedule(options.lr, options.lr_schedule, options.epochs * self.epoch_steps),
            None if (weights == 1).all() else torch.tensor(weights, dtype=self.model.dtype),
        )

        self.scorer = None
        if test is not None:
            test_data = node_data([test], ["the test set"], self.model.dtype)
            if not test_data.sizes.all():
                raise TopomixError("the test set has no examples")
            with located("the test set"):
                try_out(self.model, test_data, options.loss)
            metrics = {"accuracy": accuracy} if labelled else {}
            self.scorer = Scorer(backend, test_data, {**metrics, **(options.metrics or {}), "loss": options.loss})

    def run(self, progress: Progress = silent) -> Run:
        epochs, state = self.options.epochs, self.state
        every = self.options.eval_every or max(1, epochs // 10)
        rows, finite = [self._evaluate(True)], True
        for epoch in range(1, epochs + 1):
            for step in self.loop.run(state, until=epoch * self.epoch_steps):
                progress(step / (epochs * self.epoch_steps))
            finite = math.isfinite(state.parameters.sum())
            if not finite or epoch % every == 0 or epoch == epochs:
                rows.append(self._evaluate(finite))
            if not finite:
                break
        first, last = (row.get("loss_mean", 0.0) for row in (rows[0], rows[-1]))
        diverged = not (finite and last <= _BLOWN_UP * max(abs(first), 1))
        traffic = self.loop.mixer.traffic
        return Run(
            self.nodes,
            pd.DataFrame(rows),
            diverged,
            traffic.degree,
            traffic.peers,
            state.parameters,
            state.buffers,
            self.model,
        )

    def _evaluate(self, finite: bool) -> dict[str, float]:
        state = self.state
        row: dict[str, float] = {
            "epoch": state.step // self.epoch_steps,
            "step": state.step,
            "bytes_sent": self.loop.mixer.traffic.bytes_sent,
        }
        if self.scorer is None:
            return row
        if finite:
            distinct = slice(1 if state.step == 0 else None)
            scores = self.scorer.score(state.parameters[distinct], state.buffers[distinct])
        else:
            scores = torch.full((1, len(self.scorer.measures)), math.nan)
        for name, values in zip(self.scorer.measures, scores.T, strict=True):
            low, high = values.aminmax()
            # The clamp keeps the mean of equal scores from leaving their range by rounding.
            row |= {
                f"{name}_mean": float(values.mean().clamp(low, high)),
                f"{name}_min": float(low),
                f"{name}_max": float(high),
            }
        return row
