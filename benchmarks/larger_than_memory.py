"""Fit 30 million rows from Parquet on two Dask workers of 1 GB each.

python benchmarks/larger_than_memory.py [millions of rows]
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
from dask.distributed import Client, LocalCluster
from studies import panel

import gee

FILE_ROWS = 250_000


def write(folder, rows):
    """One file a visit and batch of subjects, so that every cluster spans five partitions."""
    for batch in range(rows // (5 * FILE_ROWS)):
        data, terms = panel(np.full(FILE_ROWS, 5), 10, seed=batch)
        data = data[["id", "t", "y", *terms.split(" + ")]].assign(id=data["id"] + batch * FILE_ROWS)
        for visit, part in data.groupby("t"):
            part.to_parquet(folder / f"{visit}-{batch}.parquet", index=False)
    return terms


def peak_megabytes():
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) // 1024


def main():
    rows = int(float(sys.argv[1] if len(sys.argv) > 1 else 30) * 1e6)
    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "1GB"}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(host="127.0.0.1", dashboard_address=None, **options) as cluster,
        Client(cluster) as client,
    ):
        terms = write(Path(folder), rows)
        workers, started = client.run(resource.getrusage, 0).keys(), time.perf_counter()
        result = gee.fit(
            f"y ~ {terms}",
            dd.read_parquet(folder),
            groups="id",
            time="t",
            family="binomial",
            corr="exchangeable",
        )
        table, seconds = result.tidy(), time.perf_counter() - started
        peaks = client.run(peak_megabytes)
        print(table[["term", "estimate", "std_error"]])
        print(f"{result.n_obs:,} rows in {result.n_groups:,} clusters took {seconds:.0f} s.")
        print(f"Peak memory of each worker: {list(peaks.values())} MB.")
        print(f"Workers restarted: {len(workers - peaks.keys())}.")


if __name__ == "__main__":
    main()
