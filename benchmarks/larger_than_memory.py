"""Fit 30 million rows from Parquet on two Dask workers of 1 GB each.

    python benchmarks/larger_than_memory.py [millions of rows]

The floor is the time that Dask takes to read the files and shuffle them by cluster.
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.distributed import Client, LocalCluster
from studies import panel

import gee

FILE_ROWS = 250_000


def write(folder, rows, scattered):
    """Five files for each batch of subjects. `scattered` puts each visit in a file of its own."""
    for batch in range(rows // (5 * FILE_ROWS)):
        data, terms = panel(np.full(FILE_ROWS, 5), 10, seed=batch)
        data = data[["id", "t", "y", *terms.split(" + ")]].assign(id=data["id"] + batch * FILE_ROWS)
        for file, part in data.groupby(data["t"] if scattered else 5 * data["id"] // FILE_ROWS):
            part.to_parquet(folder / f"{file}-{batch}.parquet", index=False)
    return terms


def seconds(job):
    """Its time on a new cluster, and the workers' peak memory."""
    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "1GB"}
    with (
        LocalCluster(host="127.0.0.1", dashboard_address=None, **options) as cluster,
        Client(cluster) as client,
    ):
        started = time.perf_counter()
        job()
        return time.perf_counter() - started, max(client.run(peak_megabytes).values())


def peak_megabytes():
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) // 1024


def read_and_shuffle(folder):
    dd.read_parquet(folder).shuffle("id").map_partitions(pd.DataFrame.count).compute()


def fit(folder, terms):
    options = {"groups": "id", "time": "t", "family": "binomial", "corr": "exchangeable"}
    gee.fit(f"y ~ {terms}", dd.read_parquet(folder), **options).tidy()


def main():
    rows = int(float(sys.argv[1] if len(sys.argv) > 1 else 30) * 1e6)
    print("| Clusters | Fit (s) | Read and shuffle (s) | Ratio | Peak of a worker (MB) |")
    print("|---|--:|--:|--:|--:|")
    for name, scattered in {"In five files each": True, "Together": False}.items():
        with tempfile.TemporaryDirectory() as folder:
            terms = write(Path(folder), rows, scattered)
            floor, _ = seconds(partial(read_and_shuffle, folder))
            ours, peak = seconds(partial(fit, folder, terms))
        print(f"| {name} | {ours:.0f} | {floor:.0f} | {ours / floor:.1f} | {peak} |", flush=True)


if __name__ == "__main__":
    main()
