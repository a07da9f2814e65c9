"""Accuracy curves."""

from itertools import cycle, product

import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from topomix.report.figures import panels

_PANELS = {"accuracy_mean": "Mean over nodes", "accuracy_min": "Worst node"}


def accuracy_figure(results: pd.DataFrame) -> Figure:
    """Mean and worst-node accuracy by epoch. A line is the mean over seeds, and its band their range."""
    figure, axes = panels(list(_PANELS.values()), "Epoch", size=(10, 4), share_y=True)
    # The untrained model's score would take up most of the axis.
    trained = results[results["epoch"] > 0]
    styles = cycle(product(["-", "--", ":"], range(10)))
    for (label, rows), (dashes, hue) in zip(trained.groupby("topology", sort=False), styles, strict=False):
        colour = "black" if label == "complete" else colormaps["tab10"](hue)
        name = f"{label} (diverged)" if rows["diverged"].any() else str(label)
        for panel, column in zip(axes, _PANELS, strict=True):
            curve = rows.groupby("epoch")[column].agg(["mean", "min", "max"])
            marker = "o" if len(curve) == 1 else None
            panel.plot(curve["mean"], color=colour, linestyle=dashes, marker=marker, label=name)
            panel.fill_between(curve.index, curve["min"], curve["max"], color=colour, alpha=0.15, linewidth=0)
    axes[0].set_ylabel("Test accuracy")
    axes[0].yaxis.set_major_formatter(PercentFormatter(1))
    legend = figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure
