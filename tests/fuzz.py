"""Run the suite's random checks on many more seeds: `python tests/fuzz.py [FIRST_SEED]`."""

import faulthandler
import sys
import warnings

import random_problems
import sparse_problems
import test_multitask
import test_structured
from cvxpy import SolverError

CHECKS = {
    random_problems.check: 6000,
    random_problems.check_loss: 1200,
    test_structured.test_random_problems_against_cvxpy: 1200,
    test_structured.test_fused_problems_against_cvxpy: 300,
    test_structured.test_variances_meet_the_optimality_conditions: 500,
    test_multitask.test_own_rows_against_cvxpy: 500,
    sparse_problems.check_quantile: 300,
    sparse_problems.check_dantzig: 300,
    sparse_problems.check_pursuit: 300,
    sparse_problems.check_subsets: 200,
}

if __name__ == "__main__":
    first, failures = int(sys.argv[1]) if sys.argv[1:] else 1000, 0
    warnings.simplefilter("error")
    warnings.filterwarnings("ignore", "Solution may be inaccurate")  # says cvxpy of its own
    for check, count in CHECKS.items():
        for seed in range(first, first + count):
            faulthandler.dump_traceback_later(300, exit=True)  # a hang
            try:
                check(seed)
            except SolverError:
                print(f"{check.__name__} {seed}: the oracle gave up")
            except Exception as error:
                failures += 1
                print(f"{check.__name__} {seed}: {type(error).__name__} {str(error)[:150]!r}")
        print(f"{check.__name__}: {count} seeds", flush=True)
    sys.exit(failures > 0)
