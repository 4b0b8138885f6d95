"""Best subset, the LAD lasso, the Dantzig selector and basis pursuit beside their peers.

The default takes one wide set and the tall one; `--data` names others.
"""

import multiprocessing
import resource
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import cases
import numpy as np
from scipy import sparse
from scipy.optimize import linprog
from sklearn.linear_model import QuantileRegressor
from threadpoolctl import threadpool_limits
from timing import best_time, case_parser, compare, note, record

import wellposed as wp
from wellposed.penalties import L1

DATA = (*cases.CANCER, "riboflavin", "tall")


def load(name):
    """Columns and target with mean zero and variance one."""
    if name in cases.CANCER:
        return cases.load(name)
    if name == "riboflavin":
        table = wp.read_table(cases.data_file("riboflavin.csv.gz"), target="label")
        X, y = table.X, table.y.astype(float)
    else:
        X, y = cases.simulated(*{"tall": (20_000, 500), "toy": (40, 100)}[name])
    return np.asfortranarray((X - X.mean(axis=0)) / X.std(axis=0)), (y - y.mean()) / y.std()


def subsets(name, X, y):
    import abess

    sizes = list(range(1, (50 if name == "tall" else 20) + 1))

    def error(model):
        return np.mean((y - model.predict(X)) ** 2) / 2

    def ours(method="auto"):
        model = wp.BestSubset("aic", method=method, max_size=sizes[-1], noise_variance=1e-9)
        return model.fit(X, y)

    for title, method in {"Best subset": "auto", "Forward selection": "forward"}.items():
        compare(
            f"{title}, sizes 1 to {sizes[-1]}, {name}",
            ("objective at the last", error),
            partial(ours, method),
            abess=lambda: abess.LinearRegression(support_size=sizes, ic_type="loss").fit(X, y),
        )
    checked = sizes[4::5] if name == "tall" else sizes
    each = [error(abess.LinearRegression(support_size=[size]).fit(X, y)) for size in checked]
    ratios = ours().path_.objectives[checked] / each
    span = f"{ratios.min():.3f} to {ratios.max():.6f}"
    note(f"Best subset, {name}: our objective is {span} times abess's, by size")


def lad(name, X, y):
    if name == "tall":  # the peer needs minutes for all of it
        name, X, y = "4000 x 60 of tall", X[:4000, :60].copy(), y[:4000]
    alphas = wp.path(X, y, L1(), loss="absolute", n_alphas=1).alphas * np.geomspace(1, 0.01, 50)

    def objective(model, alpha):
        return (
            np.abs(y - X @ model.coef_ - model.intercept_).mean() + alpha * abs(model.coef_).sum()
        )

    def theirs(alpha):
        return QuantileRegressor(alpha=alpha / 2).fit(X, y)

    compare(
        f"LAD lasso, one fit, {name}",
        ("objective", lambda model: objective(model, alphas[12])),
        lambda: wp.LADLasso(alphas[12]).fit(X, y),
        scikit_learn=lambda: theirs(alphas[12]),
    )
    # The peer has no warm start, so three of its fits tell the time of all.
    some = slice(8, None, 17)
    seconds, path = best_time(lambda: wp.path(X, y, L1(), alphas, loss="absolute"))
    other, reached = best_time(lambda: [objective(theirs(alpha), alpha) for alpha in alphas[some]])
    accuracy = f"summed objective {path.objectives[some].sum():.6g}; {sum(reached):.6g}"
    record(f"LAD lasso, 50 points, {name}", seconds, "scikit-learn", other * 50 / 3, accuracy)
    print(f"  50 points {1e3 * seconds:.0f} ms, {other * 50 / 3 / seconds:.0f}x, {accuracy}")


def whole_program(X, y, alpha):
    """The Dantzig selector as one program: on the Gram matrix if X is tall, else on residuals."""
    n, p = X.shape
    if n > p:
        gram, pulls = np.hstack([X.T @ X, -X.T @ X]) / n, X.T @ y / n
        fit = linprog(np.ones(2 * p), np.vstack([gram, -gram]), np.r_[alpha + pulls, alpha - pulls])
    else:  # the variables are b's two parts, the residuals and their correlations
        A, eye = sparse.csr_array(X), sparse.eye_array
        rows = sparse.block_array([[A, -A, eye(n), None], [None, None, A.T / n, -eye(p)]])
        ranges = [(0, None)] * (2 * p) + [(None, None)] * n + [(-alpha, alpha)] * p
        costs = np.r_[np.ones(2 * p), np.zeros(n + p)]
        fit = linprog(costs, A_eq=rows, b_eq=np.r_[y, np.zeros(p)], bounds=ranges)
    return fit.x[:p] - fit.x[p : 2 * p]


def dantzig(name, X, y):
    if name in ("lung", "prostate"):  # where the whole program takes minutes
        return
    alpha = 0.1 * np.abs(X.T @ y).max() / len(y)
    compare(
        f"Dantzig selector, {name}",
        ("L1 norm", lambda coef: np.abs(coef).sum()),
        lambda: wp.DantzigSelector(alpha).fit(X, y).coef_,
        HiGHS=lambda: whole_program(X, y, alpha),
    )


def pursuit(name, X, y):
    from spgl1 import spg_bpdn

    bound = 0.6 if name == "tall" else 0.2

    def ours():
        return wp.BasisPursuit(bound, fit_intercept=False).fit(X, y).coef_

    def theirs(**options):
        return spg_bpdn(X, y, bound * np.sqrt(len(y)), **options)[0]

    best = np.abs(ours()).sum()

    def error(coef):
        return max(abs(np.abs(coef).sum() / best - 1), np.std(y - X @ coef) / bound - 1)

    compare(
        f"Basis pursuit denoising, {name}",
        ("error in norm or bound", error),
        ours,
        spgl1=theirs,
        spgl1_tight=lambda: theirs(opt_tol=1e-9, bp_tol=1e-9, ls_tol=1e-9, iter_lim=5000),
    )


def lad_rows(n):
    """LAD lasso, {:,} x 10"""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 10))
    y = X[:, :5].sum(axis=1) + rng.standard_t(2, n)
    return lambda: wp.LADLasso(0.01).fit(X, y)


def dantzig_path(name):
    """Dantzig selector, 50 points, {}"""
    X, y = load(name)
    alphas = np.abs(X.T @ y).max() / len(y) * np.geomspace(1, 0.01, 50)
    return lambda: wp.DantzigSelector("bic", alphas=alphas, noise_variance=1).fit(X, y)


def measure(case, argument):
    fit, start = case(argument), time.perf_counter()
    with threadpool_limits(1):
        gap = fit().path_.gaps.max()
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return (
        f"{case.__doc__.format(argument)}: {seconds:.1f} s, peak {peak / 1e3:.0f} MB, gap {gap:.0e}"
    )


def memory(quick):
    """Each case has a process of its own. Its peak includes the libraries and the data."""
    jobs = [(lad_rows, n // (100 if quick else 1)) for n in (250_000, 500_000, 1_000_000)]
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for job in [*jobs, (dantzig_path, "toy" if quick else "lung")]:
            note(pool.submit(measure, *job).result())


if __name__ == "__main__":
    parser = case_parser(__doc__, memory, subsets, lad, dantzig, pursuit)
    parser.add_argument("--quick", action="store_true", help="toy sizes")
    parser.add_argument("--data", nargs="+", choices=DATA, default=["leukemia", "tall"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if memory in arguments.only:
        memory(arguments.quick)
    with threadpool_limits(arguments.threads):
        for name in ["toy"] if arguments.quick else arguments.data:
            data = load(name)
            for case in (each for each in arguments.only if each is not memory):
                case(name, *data)
