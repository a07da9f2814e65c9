"""Options that several commands share."""

from typing import Annotated

from typer import Option

Degree = Annotated[int, Option("--degree", "-d", help="Messages that a node sends, and receives, in a step.")]
Lam = Annotated[float | None, Option(help="λ, the weight of gradient noise against unlike data.  [default: 0.1]")]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]
NodeColumn = Annotated[
    str | None, Option(help="The column of node names, or 'none', where the table leaves it unclear.")
]
Decimal = Annotated[str | None, Option(help="The decimal mark, '.' or ',', where the table leaves it unclear.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is there already.")]
