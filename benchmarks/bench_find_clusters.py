"""`find_clusters`: agreement on the benchmark of Nieves et al. 2023, and processor time on real fields."""

import time

import numpy as np
import pandas as pd
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score

from benchmarks.timing import data_folder, duration, print_table
from engine.smlm import dbscan, find_clusters, read_field

METHODS = {
    "`find_clusters`": find_clusters,
    "positions times 0.4": lambda xy: find_clusters(0.4 * xy),
    "positions times 2.5": lambda xy: find_clusters(2.5 * xy),
    "DBSCAN, 75 nm and 5 points": dbscan,
}


def agreements():
    table = pd.read_parquet(data_folder() / "smlm/samples/nieves.parquet")
    for name, method in METHODS.items():
        scores = {False: [], True: []}
        for (blinking, *_), field in table.groupby(["blinking", "scenario", "file"]):
            labels = method(field[["x", "y"]].to_numpy(float))
            scores[blinking].append(adjusted_rand_score(field["true_cluster"], labels))
        yield name, *(f"{np.mean(each):.3f}" for each in scores.values())


def processor_time(method, fields):
    started = time.process_time()
    for xy in fields:
        method(xy)
    return time.process_time() - started


def times():
    fields = [read_field(path).xy for path in sorted(data_folder().glob("smlm/membrane/*/*.parquet"))]
    yield "scikit-learn's DBSCAN, twelve fields", duration(processor_time(DBSCAN(75, min_samples=5).fit, fields))
    yield "`find_clusters`, twelve fields", duration(processor_time(find_clusters, fields))
    for side in (2, 4):
        xy = np.vstack([fields[0] + np.ptp(fields[0], axis=0) * tile for tile in np.ndindex(side, side)])
        yield f"`find_clusters`, {len(xy):,} rows", duration(processor_time(find_clusters, [xy]))


def main():
    print_table(("Method", "Without blinking", "With blinking"), agreements())
    print_table(("Work", "Processor time"), times())
