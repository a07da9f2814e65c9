"""A module's tensors as flat rows, which is the form that rules and mixing work on."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from itertools import accumulate, pairwise

import torch
from torch import Tensor, nn

from topomix.errors import TopomixError


class FlatModule:
    """A working copy of a module, whose values can be swapped for those of any node.

    A node has two rows: its trainable `parameters`, and its `buffers`, such as BatchNorm's statistics, which
    have no gradient but are mixed all the same. Frozen parameters are shared by all nodes.
    """

    def __init__(self, module: nn.Module) -> None:
        self.module = deepcopy(module)
        self.parameters = _trainable(self.module)
        if not self.parameters:
            raise TopomixError("the model has no trainable parameters")
        if len(dtypes := {parameter.dtype for parameter in self.parameters}) > 1:
            raise TopomixError(f"the model's parameters must share one dtype, not {sorted(map(str, dtypes))}")
        self.dtype = self.parameters[0].dtype
        self.spans = _spans(self.parameters)
        self.size = self.spans[-1].stop

    def rows_of(self, module: nn.Module) -> tuple[Tensor, Tensor]:
        """The parameters and the buffers of a module like this one."""
        return _flatten(_trainable(module), self.dtype), _flatten(module.buffers(), self.dtype)

    def views(self, parameters: Tensor) -> list[Tensor]:
        """Each parameter's part of one row, or of several, in that parameter's shape."""
        pairs = zip(self.spans, self.parameters, strict=True)
        return [parameters[..., span].view(*parameters.shape[:-1], *like.shape) for span, like in pairs]

    @torch.no_grad()
    def load(self, parameters: Tensor, buffers: Tensor) -> nn.Module:
        """The working module, holding one node's values."""
        for parameter, values in zip(self.parameters, self.views(parameters), strict=True):
            parameter.copy_(values)
        if len(buffers):
            own = list(self.module.buffers())
            for buffer, span in zip(own, _spans(own), strict=True):
                # Mixing leaves a counter such as 3 at 2.9999999.
                values = buffers[span] if buffer.is_floating_point() else buffers[span].round()
                buffer.copy_(values.view(buffer.shape))
        return self.module

    def store_buffers(self, buffers: Tensor) -> None:
        """Write the working module's buffers, which a forward pass may have changed, to a node's row."""
        if len(buffers):
            buffers.copy_(_flatten(self.module.buffers(), self.dtype))


def seeded(make_model: Callable[[], nn.Module], seed: int) -> nn.Module:
    """A model whose random start depends on `seed` alone. The caller's random state is left as it was."""
    if isinstance(make_model, nn.Module):
        raise TopomixError("make_model must be a function that builds the model, such as lambda: Net()")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        module = make_model()
    if not isinstance(module, nn.Module):
        raise TopomixError(f"make_model must return a torch.nn.Module, not {type(module).__name__}")
    return module


def _trainable(module: nn.Module) -> list[Tensor]:
    return [parameter for parameter in module.parameters() if parameter.requires_grad]


def _spans(tensors: Iterable[Tensor]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate((tensor.numel() for tensor in tensors), initial=0))]


def _flatten(tensors: Iterable[Tensor], dtype: torch.dtype) -> Tensor:
    parts = [tensor.detach().reshape(-1).to(dtype) for tensor in tensors]
    return torch.cat(parts) if parts else torch.empty(0, dtype=dtype)
