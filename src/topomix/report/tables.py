"""Results as rows of text, for the terminal and the page alike."""

import math
from typing import TypeAlias

import pandas as pd
from rich.filesize import decimal as file_size

from topomix.experiments.comparison import main_measure, summarise

Table: TypeAlias = tuple[list[str], list[list[str]]]


def summary_table(results: pd.DataFrame) -> Table:
    (measure, worst), seeds = main_measure(results), results["seed"].nunique()
    shown, scale = (".1%", 100) if measure == "accuracy" else (".3g", 1)
    rows = []
    for label, row in summarise(results).iterrows():
        spread = (
            f" ± {scale * row.spread:.2g}"
            if seeds > 1 and scale == 1
            else f" ± {scale * row.spread:.1f}"
            if seeds > 1
            else ""
        )
        scores = [f"{row[f'{measure}_mean']:{shown}}{spread}", f"{row[worst]:{shown}}"]
        if row.diverged:
            scores = [f"diverged ({row.diverged:.0f} of {seeds})", ""]
        rows.append([str(label), f"{row.degree:.0f}", f"{row.peers:.0f}", *scores, file_size(int(row.bytes_sent))])
    return ["topology", "degree", "peers", f"mean {measure}", "worst node", "sent"], rows


def paper_table(table: pd.DataFrame) -> Table:
    rows = [
        [curve, quantity, *("–" if math.isnan(value) else f"{value:.4g}" for value in values)]
        for curve, quantity, *values in table.itertuples(index=False)
    ]
    return list(table.columns), rows
