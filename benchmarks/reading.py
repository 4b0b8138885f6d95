"""Time `read_table` on CSV beside each library's bare read: `python benchmarks/reading.py`.

Every reader runs in a process of its own, so that its peak memory is its own. Times are the best
of several reads after the imports. Memory is the growth of the peak during the first read.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from importlib import import_module, util
from pathlib import Path

import numpy as np
from timing import record

READERS = {
    "wellposed": ("wellposed.io.table", "read_table"),
    "numpy": ("numpy", "loadtxt"),
    "pandas": ("pandas", "read_csv"),
    "polars": ("polars", "read_csv"),
    "pyarrow": ("pyarrow.csv", "read_csv"),
}
N_GENES = 20_000
ORIENTATIONS = ("samples in rows", "genes in rows")


def write_files(folder: Path, n_samples: int, orientation: str) -> None:
    values = np.random.default_rng(0).normal(8, 2, (n_samples, N_GENES))
    rows, columns = [f"s{i}" for i in range(n_samples)], [f"g{j}" for j in range(N_GENES)]
    labels = "".join(f"{sample},{'AB'[i % 2]}\n" for i, sample in enumerate(rows))
    (folder / "sheet.csv").write_text("sample,label\n" + labels)
    if orientation == "genes in rows":
        values, rows, columns = values.T, columns, rows
    line = "%s" + ",%.4f" * len(columns) + "\n"
    with (folder / "table.csv").open("w") as file:
        file.write(",".join(["name", *columns]) + "\n")
        file.writelines(line % (name, *row.tolist()) for name, row in zip(rows, values))


def peak_megabytes() -> float:
    status = Path("/proc/self/status")
    if status.exists():  # on Linux, getrusage would include the parent's peak
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1e3
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def measure(reader: str, folder: Path, repeats: int) -> tuple[float, float]:
    module, function = READERS[reader]
    table = folder / "table.csv"
    read = partial(getattr(import_module(module), function), table)
    if reader == "wellposed":
        read = partial(read, target="label", samples=folder / "sheet.csv")
    elif reader == "numpy":
        with table.open() as file:
            numeric = range(1, file.readline().count(",") + 1)
        read = partial(read, delimiter=",", skiprows=1, usecols=numeric)
    before = peak_megabytes()
    first = timeit.timeit(read, number=1)
    memory = peak_megabytes() - before
    # A read of many seconds is steady enough as it is.
    return min([first, *timeit.repeat(read, number=1, repeat=repeats * (first < 3))]), memory


def compare(readers: list[str], n_samples: int, orientation: str, repeats: int) -> None:
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), n_samples, orientation)
        for reader in readers:
            command = [
                sys.executable,
                __file__,
                "--measure",
                reader,
                folder,
                f"--repeats={repeats}",
            ]
            results[reader] = [float(word) for word in subprocess.check_output(command).split()]
    peers = [seconds for reader, (seconds, _) in results.items() if reader != "wellposed"]
    print(f"\n{n_samples} samples x {N_GENES} genes, {orientation}")
    for reader, (seconds, memory) in results.items():
        ratio = f"{seconds / min(peers):6.2f}x the fastest bare read" if peers else ""
        print(f"  {reader:10}{seconds:7.3f} s {memory:7.0f} MB {ratio}", flush=True)
    if peers and "wellposed" in results:
        (seconds, memory), fastest = results.pop("wellposed"), min(results, key=results.get)
        record(
            f"{n_samples:,} samples, {orientation} ({memory:.0f} MB)", seconds, fastest, min(peers)
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, nargs="+", default=[200, 2000])
    parser.add_argument("--readers", nargs="+", choices=READERS, default=list(READERS))
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(*measure(options.measure[0], Path(options.measure[1]), options.repeats))
        return
    installed = [reader for reader in options.readers if util.find_spec(reader)]
    for n_samples in options.samples:
        for orientation in ORIENTATIONS:
            compare(installed, n_samples, orientation, options.repeats)


if __name__ == "__main__":
    main()
