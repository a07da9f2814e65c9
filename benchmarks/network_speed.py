"""Gossip beside all-reduce, 8 sites: sudo python -m benchmarks.network_speed MNIST_FOLDER [delayed|loopback|accuracy]

Needs the extra `benchmark`, and what benchmarks.namespaces does.
"""

import io
import os
import subprocess
import sys

import pandas as pd

import topomix
from benchmarks.exchange_worker import CONTENDERS
from benchmarks.namespaces import Network

SITES, TARGET = 8, 0.9
AS_SIMULATED = {
    "DistributedDataParallel": "complete",
    "two-round all-reduce": "complete",
    "dsgd, degree 2": "drift:2",
    "overlap, degree 2": "drift:2+overlap",
}


def step_times(delay_ms, names, steps):
    """Medians of three laps. With no delay all sites share one namespace's loopback."""
    with Network(SITES if delay_ms else 1, delay_ms) as network:
        command = [sys.executable, "-m", "benchmarks.exchange_worker", network.scratch / "store", steps, *names]
        shared = {**os.environ, "WORLD_SIZE": str(SITES), "GLOO_SOCKET_IFNAME": "eth0" if delay_ms else "lo"}
        shared |= {"LOGURU_LEVEL": "ERROR", "OMP_NUM_THREADS": "1"}
        workers = [
            network.start(rank if delay_ms else 0, command, env={**shared, "RANK": str(rank)}, stdout=subprocess.PIPE)
            for rank in range(SITES)
        ]
        laps = pd.read_json(io.BytesIO(workers[0].communicate(timeout=900)[0]), lines=True)
    table = laps.groupby(["model", "contender"], sort=False).median()
    if not delay_ms:
        table["kB"] /= SITES
    print(f"\nA step, with {delay_ms} ms one way; kB is what one site sends\n{table.round(1).to_string()}", flush=True)
    return table["ms"]


def steps_to_target(folder):
    """Real sites train what the simulation does, so it can count the steps."""
    labels = tuple(dict.fromkeys(AS_SIMULATED.values()))
    options = {
        "nodes": SITES,
        "model": "mlp:107",
        "batch_size": 20,
        "lr": 0.05,
        "epochs": 30,
        "eval_every": 1,
        "seeds": 3,
    }
    results = topomix.compare(topomix.Settings("mnist", folder, 8000, topologies=labels, **options)).results
    curves = results.groupby(["topology", "step"]).accuracy_mean.mean()
    steps = curves[curves >= TARGET].reset_index().groupby("topology").step.min()
    table = pd.DataFrame({"steps": steps, "final accuracy": curves.groupby("topology").last()})
    print(f"\nMNIST, two shards a site, to {TARGET:.0%}\n{table.to_string()}")
    return steps


def main(folder, *parts):
    parts, times = parts or ("delayed", "loopback", "accuracy"), {}
    if "delayed" in parts:
        times["10 ms links"] = step_times(10, list(CONTENDERS)[:6], steps=5)
    if "loopback" in parts:
        times["loopback"] = step_times(0, list(CONTENDERS), steps=15)
    if "accuracy" in parts:
        steps = steps_to_target(folder)
        seconds = {
            network: {
                name: ms["mlp", name] * steps.get(label, float("nan")) / 1000 for name, label in AS_SIMULATED.items()
            }
            for network, ms in times.items()
        }
        print(
            f"\nSeconds to {TARGET:.0%}: steps times the time of a step\n{pd.DataFrame(seconds).round(1).to_string()}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
