"""Random problems for every structured penalty, and their optima by cvxpy."""

from types import SimpleNamespace

import cvxpy as cp
import numpy as np
from scipy import sparse

from wellposed import penalties

KINDS = (
    "groups", "overlaps", "latent", "slope", "rows", "nuclear", "mean", "clusters", "graph", "net",
)  # fmt: skip
LOSSES = ("squared", "squared", "logistic", "multinomial", "huber", "poisson", "squared_hinge")


def random_penalty(rng, kind, p, outputs):
    """A penalty, and a function that writes it out for cvxpy as an expression and constraints."""
    l1, l2 = rng.choice([0, 0, 0.3]), rng.choice([0, 0, 0.2])
    if kind in ("groups", "overlaps", "latent", "rows"):
        return _group_penalty(rng, kind, p, l1, l2)
    if kind == "net":
        weights = rng.choice([0, 1, 1, 1, 2.5], p) if l2 else rng.uniform(0.5, 2, p)
        return penalties.L1L2(1 - l2, weights), lambda B: (
            (1 - l2) * cp.sum(weights @ cp.abs(B)) + l2 * cp.sum_squares(B) / 2,
            [],
        )
    if kind == "slope":
        weights = np.sort(rng.choice([0, 0.5, 1, 1.2, 2, 3], p * outputs))[::-1] + 0.0
        weights[0] = 3
        return penalties.SortedL1(weights), lambda B: (cp.dotsort(cp.abs(B), weights), [])
    if kind == "fused":
        ratio = rng.choice([0.01, 0.3, 0.9, 1] + [0] * (p < 10))  # a free level must not separate
        return penalties.TotalVariation(ratio), lambda B: (
            (1 - ratio) * cp.sum(cp.abs(cp.diff(B))) + ratio * cp.sum(cp.abs(B)),
            [],
        )
    if kind == "nuclear":
        return penalties.Nuclear(), lambda B: (cp.normNuc(B), [])
    ridge = rng.choice([1e-3, 0.1, 1])
    labels = rng.integers(1 + (kind == "clusters"), size=outputs)
    same = labels[:, None] == labels
    similarity = same / same.sum(axis=0)  # deviations from a mean are differences within it
    penalty = penalties.Clustered(labels, l2_ratio=ridge)
    if kind == "mean":
        penalty = penalties.MeanConstrained(l2_ratio=ridge)
    if kind == "graph":
        similarity = np.triu(
            rng.random((outputs, outputs)) * (rng.random((outputs, outputs)) < 0.7)
        )
        similarity += similarity.T
        penalty = penalties.TaskGraph(similarity, l2_ratio=ridge)
    pairs = [(s, t) for t in range(outputs) for s in range(t)]
    return penalty, lambda B: (
        (1 - ridge)
        / 2
        * sum(similarity[s, t] * cp.sum_squares(B[:, s] - B[:, t]) for s, t in pairs)
        + ridge / 2 * cp.sum_squares(B),
        [],
    )


def _group_penalty(rng, kind, p, l1, l2):
    if kind == "rows":
        groups = [[j] for j in range(p)]
    elif kind == "groups":
        groups = [each for each in np.array_split(rng.permutation(p), p // 3 + 1)[1:] if len(each)]
    else:
        groups = [rng.choice(p, rng.integers(1, p // 2 + 2), False) for _ in range(p // 2 + 1)]
        groups.append(groups[0])
    weights = rng.uniform(0.5, 2, len(groups))
    weights[0] = rng.choice([weights[0]] * 6 + [np.inf] + [0] * (len(groups[0]) < 4))
    l1_weights = rng.uniform(0.5, 2, p) if kind != "rows" else np.ones(p)
    if kind == "rows":
        penalty = penalties.RowL2(weights, l1_ratio=l1, l2_ratio=l2)
    else:
        penalty = (penalties.LatentGroupL2 if kind == "latent" else penalties.GroupL2)(
            groups, weights, l1_ratio=l1, l2_ratio=l2, l1_weights=l1_weights
        )
    alone = [([j], 1.0) for j in range(p) if not any(j in group for group in groups)]
    weighted = [*zip(groups, weights), *alone]

    def expression(B):
        def others(part, rows):
            return l1 * cp.sum(l1_weights[rows] @ cp.abs(part)) + l2 * cp.sum_squares(part) / 2

        finite = [(group, weight) for group, weight in weighted if weight < np.inf]
        if kind != "latent":
            norms = sum(weight * cp.norm(B[group], "fro") for group, weight in finite)
            barred = [B[group] == 0 for group, weight in weighted if weight == np.inf]
            return (1 - l1 - l2) * norms + others(B, np.arange(p)), barred
        parts = [(cp.Variable((len(group), B.shape[1])), group, weight) for group, weight in finite]
        cost = sum(
            (1 - l1 - l2) * w * cp.norm(part, "fro") + others(part, g) for part, g, w in parts
        )
        return cost, [sum(np.eye(p)[:, group] @ part for part, group, _ in parts) == B]

    return penalty, expression


def random_case(seed, own_rows=False, kind=None):
    rng = np.random.default_rng(seed)
    kind, loss = kind or KINDS[seed % len(KINDS)], rng.choice(LOSSES)
    loss = "logistic" if own_rows and loss == "multinomial" else str(loss)
    n, p = int(rng.choice([14, 30, 60])) * (1 + own_rows), int(rng.choice([4, 9, 20]))
    outputs = 3 if loss == "multinomial" or own_rows else int(rng.choice([1, 1, 3]))
    X = rng.normal(size=(n, p)) + rng.choice([0, 2]) * rng.normal(size=(n, 1))
    X *= rng.random((n, p)) < rng.choice([0.4, 1])
    if rng.random() < 0.3:
        X[:, 1], X[:, 2] = X[:, 0], rng.choice([0, 3])
    scores = X[:, :3] @ rng.normal(size=(3, outputs)) / 2 + rng.normal(size=(n, outputs))
    X = X * np.exp(rng.choice([0, 0.7]) * rng.normal(size=p))
    tasks = np.arange(n) % outputs if own_rows else None
    scores = scores[np.arange(n), tasks, None] if own_rows else scores
    y = {
        "poisson": rng.poisson(np.exp(scores.clip(-2, 2))),
        "multinomial": scores.argmax(axis=1)[:, None],
    }.get(loss, scores + 3)
    if loss in ("logistic", "squared_hinge"):
        y = 1 * (scores > 0)
    if loss in ("logistic", "squared_hinge", "multinomial", "poisson"):
        y[:6] = (np.arange(6) % 3 if loss == "multinomial" else np.arange(6) // 3)[:, None]
    options = {"fit_intercept": rng.random() < 0.8, "standardize": rng.random() < 0.3}
    if rng.random() < 0.3 and loss in ("squared", "huber"):
        options["unpenalized"] = [p - 1]
    weights = np.append(np.ones(6), rng.integers(3, size=n - 6)) if rng.random() < 0.4 else None
    penalty, expression = random_penalty(rng, kind, p, outputs)
    return SimpleNamespace(
        X=sparse.csr_array(X) if rng.random() < 0.3 else X, dense=X, y=y.squeeze(),
        loss=loss, kind=kind, outputs=outputs, tasks=tasks, penalty=penalty, expression=expression,
        options=options, sample_weight=weights, fraction=rng.choice([0.5, 0.1, 0.02]),
    )  # fmt: skip


def optimum(case, alpha, coef=None, intercept=None):
    """The least objective, or that of these coefficients, given as features by outputs."""
    X, (n, p), options = case.dense, case.dense.shape, case.options
    share = np.ones(n) if case.sample_weight is None else case.sample_weight
    share = share / share.sum()
    deviations = np.sqrt(share @ (X - share @ X) ** 2)
    scales = np.where(deviations > 1e-12, deviations, 1) if options["standardize"] else np.ones(p)
    B, b = cp.Variable((p, case.outputs)), cp.Variable((1, case.outputs))
    free, rest = options.get("unpenalized", []), cp.Variable((p, case.outputs))
    cost, limits = case.expression(rest)  # an unpenalized feature's share in it can be anything
    limits += [rest[j] == scales[j] * B[j] for j in range(p) if j not in free]
    limits += [b == 0] * (not options["fit_intercept"])
    scores, y = X @ B + np.ones((n, 1)) @ b, case.y.reshape(n, -1)
    if coef is not None:
        limits += [coef.reshape(p, -1) == B, b == np.reshape(intercept, (1, -1))]
    if case.tasks is not None:
        scores = cp.sum(
            cp.multiply(scores, np.eye(case.outputs)[case.tasks]), axis=1, keepdims=True
        )
    losses = {
        "squared": lambda: cp.square(y - scores) / 2,
        "huber": lambda: cp.huber(y - scores, 0.7) / 2,
        "logistic": lambda: cp.logistic(cp.multiply(1 - 2 * y, scores)),
        "squared_hinge": lambda: cp.square(cp.pos(1 - cp.multiply(2 * y - 1, scores))),
        "poisson": lambda: (
            cp.exp(scores) - cp.multiply(y, scores) - y + y * np.log(np.maximum(y, 1))
        ),
        "multinomial": lambda: (
            cp.log_sum_exp(scores, axis=1) - cp.sum(cp.multiply(np.eye(3)[case.y], scores), axis=1)
        ),
    }[case.loss]()
    return cp.Problem(cp.Minimize(cp.sum(share @ losses) + alpha * cost), limits).solve(cp.CLARABEL)
