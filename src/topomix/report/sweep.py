"""The figure of a sweep over degrees."""

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from topomix.experiments.sweep import Sweep
from topomix.report.figures import panels

_PANELS = {"bias": "Bias", "drift": "Drift", "p": "Mixing parameter p", "peers": "Distinct peers"}


def sweep_figure(sweep: Sweep) -> Figure:
    figure, axes = panels(list(_PANELS.values()), "Degree", size=(12, 3))
    for panel, column in zip(axes, _PANELS, strict=True):
        values = sweep.table[column]
        if column in ("bias", "drift") and (values > 1e-12).any():
            panel.set_yscale("log")
            values = values[values > 1e-12]
        panel.plot(values, marker="o")
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        if sweep.enough is not None:
            panel.axvline(sweep.enough, color="grey", linestyle="--", label="enough")
    if sweep.enough is not None:
        axes[0].legend(frameon=False)
    return figure
