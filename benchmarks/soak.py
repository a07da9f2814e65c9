"""Seeded kills, freezes and rejoins among real sites: python -m benchmarks.soak [EVENTS] [SEED]

It fails if anything hangs, or if accuracy ends more than a point from an undisturbed run's.
"""

import random
import signal
import sys
import tempfile
import time

import pandas as pd

import topomix
from tests.sites import Cluster, Paced
from topomix.data import label_counts, load_dataset

SITES, TIMEOUT, EPOCHS = 6, 3, 2500
OPTIONS = f"--graph graph.json --epochs {EPOCHS} --timeout {TIMEOUT} --checkpoint-seconds 1"


def disturb(cluster, events, rng):
    """Each event loses a site or, if two are out or at the toss of a coin, brings one back."""
    out = {}
    for event in range(events):
        must_return = len(out) == 2 or len(out) >= events - event - 1
        returning = bool(out) and (must_return or rng.random() < 0.5)
        name = rng.choice(sorted(out) if returning else [name for name in cluster.names if name not in out])
        witnesses, marks = [other for other in cluster.names if other not in out and other != name], cluster.marks()
        start = time.monotonic()
        if not returning:
            kind = out[name] = rng.choice(["kill", "freeze"])
            cluster.signal(name, signal.SIGKILL if kind == "kill" else signal.SIGSTOP)
        elif (kind := f"rejoin after {out.pop(name)}").endswith("kill"):
            cluster.start_site(name, OPTIONS)
        else:
            cluster.signal(name, signal.SIGCONT)
        cluster.wait_for_all(witnesses, f"{'joined by' if returning else 'lost'} site '{name}'", marks)
        yield kind, time.monotonic() - start
        time.sleep(rng.uniform(0, 1))


def main(events=50, seed=0):
    with tempfile.TemporaryDirectory() as folder, Cluster(folder, SITES) as cluster:
        graph = topomix.learn(topomix.Profile.from_counts(label_counts(cluster.nodes, 10), cluster.names), 2)
        graph.save(cluster.folder / "graph.json")
        cluster.start_rendezvous()
        cluster.pace(0.02)
        for name in cluster.names:
            cluster.start_site(name, OPTIONS)
        cluster.wait_for_all(cluster.names, f"training with {SITES} sites")
        delays = pd.DataFrame(disturb(cluster, int(events), random.Random(int(seed))), columns=["event", "seconds"])
        disturbed = cluster.finish(cluster.names).accuracy.mean()
    run = topomix.simulate(Paced, cluster.nodes, graph, test=load_dataset("digits").test, epochs=EPOCHS)
    undisturbed = run.history.accuracy_mean.iloc[-1]
    print(delays.groupby("event").seconds.agg(["count", "median", "max"]).round(1).to_string())
    print(f"accuracy {disturbed:.2%}, undisturbed {undisturbed:.2%}")
    assert abs(disturbed - undisturbed) <= 0.01


if __name__ == "__main__":
    main(*sys.argv[1:])
