"""Past one core: threads, a file larger than memory, a cluster, and a GPU.

`disk` and `genotypes` write a 10 GB file in `--folder`, and need Linux. `device` runs only when it
is named: `python benchmarks/scale.py --only device --device cuda`.
"""

import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cases
import numpy as np
from threadpoolctl import threadpool_limits
from timing import best_time, case_parser, note

import wellposed as wp
from wellposed.designs import as_design

LASSO = wp.penalties.L1()


def wide(n, p, dtype, out=None):
    """Independent columns, 50 of them true, and a signal-to-noise ratio of 3."""
    rng, X = np.random.default_rng(0), np.empty((n, p), dtype) if out is None else out
    true, signal = rng.choice(p, 50, replace=False), np.empty(n)
    for row in range(n):
        is_genotype = dtype == np.int8
        X[row] = values = (
            rng.integers(3, size=p, dtype=dtype) if is_genotype else rng.standard_normal(p, dtype)
        )
        signal[row] = values[true] @ np.resize([1.0, -1.0], 50)
    return X, signal + signal.std() / np.sqrt(3) * rng.normal(size=n)


def speed_up(title, run):
    times = []
    for count in (1, os.cpu_count()):
        with threadpool_limits(count):
            times.append(best_time(lambda: run(count))[0])
    note(
        f"{title}: {times[0]:.2f} s, and {times[1]:.2f} s on {count} cores, "
        f"{times[0] / times[1]:.2f}x"
    )


def threads(options):
    X, y = wide(2000, 200_000, np.float64)
    speed_up("2,000 x 200,000 path", lambda _: wp.path(X, y, LASSO))
    speed_up("That path, down to a tenth", lambda _: wp.path(X, y, LASSO, alpha_min_ratio=0.1))
    X, y = cases.simulated(500, 20_000)
    speed_up("500 x 20,000, cross-validated", lambda _: wp.Lasso().fit(X, y))
    image = photograph(2048)
    speed_up("2,048 x 2,048 image", lambda _: wp.denoise(image, 0.1))


def study(options):
    with tempfile.TemporaryDirectory() as folder:
        data = cases.data_file("singh_prostate.csv.gz")
        command = [
            sys.executable,
            "-m",
            "wellposed",
            "select",
            data,
            "--target=label",
            "--overwrite",
            f"--out={folder}/run",
        ]

        def run(count):
            environment = os.environ | {"OMP_NUM_THREADS": str(count)}
            subprocess.run(
                [*command, f"--jobs={count}"], env=environment, check=True, capture_output=True
            )

        speed_up("The default study of the prostate set", run)


def photograph(side):
    from skimage import data, transform

    image = transform.resize(data.camera(), (side, side))
    return image + np.random.default_rng(0).normal(0, 0.1, image.shape)


def evict(file):
    with Path(file).open("rb") as stream:
        os.fsync(stream.fileno())
        os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def path_on_disk(file, y, depth, is_cold):
    """With `is_cold`, each pass finds the file on disk, as if memory could not cache it."""
    resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9,) * 2)
    design, evicting = as_design(np.load(file, mmap_mode="r")), []

    def cold(method):
        def run(argument):
            start = time.perf_counter()
            evict(file)
            evicting.append(time.perf_counter() - start)
            return method(argument)

        return run

    if is_cold:
        design.store._run, design.store._take = cold(design.store._run), cold(design.store._take)
    start = time.perf_counter()
    path = wp.path(design, y, LASSO, alpha_min_ratio=1 / depth)
    seconds = time.perf_counter() - start - sum(evicting)
    peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return seconds, design.store.passes, peak / 1e6, path.gaps.max(), path.coefs[[-1]].nnz


def read_once(file):
    start, buffer = time.perf_counter(), bytearray(2**24)
    with Path(file).open("rb", buffering=0) as stream:
        while stream.readinto(buffer):
            pass
    return time.perf_counter() - start


def large_file(shape, dtype, depth, folder):
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        file = Path(scratch, "X.npy")
        y = wide(*shape, dtype, np.lib.format.open_memmap(file, "w+", dtype, shape))[1]
        for is_cold in (False, True):
            if is_cold:
                evict(file)
            read = read_once(file)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                seconds, passes, peak, gap, size = pool.submit(
                    path_on_disk, file, y, depth, is_cold
                ).result()
            note(
                f"{shape[0]:,} x {shape[1]:,} {np.dtype(dtype)}, to 1/{depth}, "
                f"{'from disk' if is_cold else 'cached'}: "
                f"{seconds:.0f} s, {passes} passes, "
                f"{seconds / (passes * read):.1f}x their reading time "
                f"({read:.1f} s each), peak {peak:.2f} GB, {size} features, gap {gap:.0e}",
            )


def disk(options):
    large_file((5000, 500_000), np.float32, 10, options.folder)


def genotypes(options):
    large_file((10_000, 1_000_000), np.int8, 10, options.folder)


def cluster(options):
    """Counts what a path moves between the client and the workers."""
    import dask.array
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as local,
        Client(local),
    ):
        for n, p in ((2000, 50_000), (4000, 100_000)):
            X = dask.array.random.default_rng(0).standard_normal(
                (n, p), dtype=np.float32, chunks=(n, 5000)
            )
            signal = X[:, :50].compute() @ np.resize([1.0, -1.0], 50)
            y = signal + signal.std() / np.sqrt(3) * np.random.default_rng(0).normal(size=n)
            store, moved = (design := as_design(X)).store, {"sent": 0, "results": 0, "columns": 0}
            run, take = store._run, store._take

            def counted_run(job):
                moved["sent"] += sum(each.nbytes for each in (*job.by_row, *job.by_column))
                moved["results"] += (result := run(job)).nbytes
                return result

            def counted_take(columns):
                moved["columns"] += (result := take(columns)).nbytes
                return result

            store._run, store._take, start = counted_run, counted_take, time.perf_counter()
            size = wp.path(design, y, LASSO, alpha_min_ratio=0.1).coefs[[-1]].nnz
            traffic = ", ".join(f"{name} {count / 1e6:.0f} MB" for name, count in moved.items())
            note(
                f"Dask, {n:,} x {p:,}: {time.perf_counter() - start:.1f} s, {store.passes} passes, "
                f"{size} features, {traffic}"
            )


def device(options):
    import torch

    def both(title, solve, array, error):
        (cpu, expected), there = (
            best_time(lambda: solve(array)),
            torch.asarray(array, device=options.device),
        )
        seconds, found = best_time(lambda: solve(there))
        note(
            f"{title}: {cpu:.2f} s on the CPU, {seconds:.2f} s on {options.device}, "
            f"{cpu / seconds:.1f}x, difference {error(found, expected):.0e}"
        )

    X, y = wide(10_000 // options.shrink, 200_000 // options.shrink, np.float32)
    both(
        f"{X.shape} path",
        lambda X: wp.path(X, y, LASSO, alpha_min_ratio=0.1),
        X,
        lambda a, b: abs(a.coefs - b.coefs).max(),
    )
    image = photograph(4096 // options.shrink)
    both(
        f"{image.shape} image",
        lambda image: wp.denoise(image, 0.1),
        image,
        lambda a, b: abs(a.objective / b.objective - 1),
    )


if __name__ == "__main__":
    parser = case_parser(__doc__, threads, study, disk, genotypes, cluster, device)
    parser.set_defaults(only=[threads, study, disk, genotypes, cluster])
    parser.add_argument("--folder", help="for the large file (the temporary folder)")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--shrink", type=int, default=1, help="divides the device's cases")
    arguments = parser.parse_args()
    for case in arguments.only:
        case(arguments)
