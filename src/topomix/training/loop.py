"""The training loop of one block of nodes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from torch import Tensor

from topomix.training.batches import Batches
from topomix.training.gradients import Backend
from topomix.training.mixing import Mixer
from topomix.training.rules import Memory, Rule


@dataclass
class State:
    """A block of nodes after `step` steps. Each tensor has a row a node."""

    step: int
    parameters: Tensor
    buffers: Tensor
    memory: Memory


@dataclass(frozen=True)
class Loop:
    backend: Backend
    batches: Batches
    rule: Rule
    mixer: Mixer
    step_size: Callable[[int], float]
    loss_weights: Tensor | None = None

    def run(self, state: State, until: int) -> Iterator[int]:
        """Advance `state` in place to step `until`, yielding the count of steps after each one."""
        while state.step < until:
            step = state.step
            gradients = self.backend.gradients(state.parameters, state.buffers, self.batches.at(step))
            if self.loss_weights is not None:
                gradients *= self.loss_weights[:, None]
            mix = partial(self.mixer.mix, step=step)
            state.parameters = self.rule.update(state.parameters, gradients, state.memory, self.step_size(step), mix)
            if state.buffers.shape[1]:
                state.buffers = mix(state.buffers)
            state.step += 1
            yield state.step
