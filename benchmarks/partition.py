"""Sites in network namespaces, on 10 ms links, through two partitions: sudo python -m benchmarks.partition"""

import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.namespaces import Network
from tests.sites import Cluster
from topomix.graphs import random_directed

SITES, TIMEOUT = 6, 5


def main():
    with tempfile.TemporaryDirectory() as folder, Network(SITES + 1, delay_ms=10) as network:
        cluster, rendezvous = Cluster(folder, SITES), f"{network.address(SITES)}:29400"
        random_directed(cluster.names, 2).save(cluster.folder / "graph.json")
        cluster.pace(0.05)

        def start(host, name, line):
            log = network.enter_context((cluster.folder / f"{name}.log").open("w"))
            environment = {**os.environ, "PYTHONPATH": str(Path.cwd()), "PYTHONUNBUFFERED": "1", "OMP_NUM_THREADS": "1"}
            command = [sys.executable, "-m", "topomix", *line.split()]
            return network.start(host, command, cwd=folder, env=environment, stdout=log, stderr=log)

        start(SITES, "rendezvous", f"rendezvous --listen {rendezvous}")
        common = f"--rendezvous {rendezvous} --graph graph.json --classes 10 --test test.npz --epochs 1000"
        common += f" --model tests.sites:Paced --timeout {TIMEOUT}"
        sites = [
            start(k, name, f"train --data {name}.npz --node {name} --listen {network.address(k)} {common}")
            for k, name in enumerate(cluster.names)
        ]
        cluster.wait_for_all(cluster.names, f"training with {SITES} sites")
        for title, cut_off, rest in (
            ("from everything", [0, 1], [2, 3, 4, 5, SITES]),
            ("from its peers only", [3], [2, 4, 5]),
        ):
            time.sleep(10)
            marks, begun = cluster.marks(), time.monotonic()
            network.cut(cut_off, rest)
            staying, lost = [f"s{k}" for k in rest if k < SITES], ", ".join(f"'s{k}'" for k in cut_off)
            cluster.wait_for_all(staying, f"training with {len(staying)} sites", marks)
            print(
                f"{lost} cut off {title}: the rest go on after {time.monotonic() - begun:.1f} s (time-out {TIMEOUT} s)"
            )
            for k in cut_off:
                assert sites[k].wait(30) == 1
                print(f"  s{k} said: {cluster.log(f's{k}').splitlines()[-1]}")
        cluster.pace(0)
        for name in staying:
            print(f"{name} said: {cluster.wait_for(name, 'Finished.*')[0]}")


if __name__ == "__main__":
    main()
