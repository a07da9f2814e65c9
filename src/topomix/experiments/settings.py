"""Everything that decides a comparison's results."""

import shlex
from dataclasses import asdict, dataclass

from topomix.errors import TopomixError


@dataclass(frozen=True)
class Settings:
    """The options of `topomix compare`, under the same names."""

    data: str = "digits"
    data_dir: str | None = None
    train_size: int | None = None
    nodes: int = 100
    split: str = "shards:2"
    model: str = "linear"
    topologies: tuple[str, ...] = ("drift", "stl-fw", "random", "complete")
    degree: int = 2
    lam: float | None = None
    period: int | None = None
    undirected: bool = False
    weighting: str = "nodes"
    epochs: int = 100
    eval_every: int | None = None
    lr: float = 0.1
    lr_schedule: str = "constant"
    batch_size: int = 128
    seeds: int = 1
    first_seed: int = 0

    def __post_init__(self) -> None:
        if not self.topologies or len(set(self.topologies)) < len(self.topologies):
            raise TopomixError(f"topologies must name each one once, not {','.join(self.topologies)!r}")

    def command(self) -> str:
        """The command that repeats the comparison, but for its output folder."""
        words = ["topomix", "compare"]
        for name, value in asdict(self).items():
            if value is None or value is False:
                continue
            words.append(f"--{name.replace('_', '-')}")
            if value is not True:
                words.append(",".join(value) if isinstance(value, tuple | list) else str(value))
        return shlex.join(words)
