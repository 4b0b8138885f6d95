"""One idea has one spelling across the public names."""

import inspect

import numpy as np
import pytest

import wellposed as wp
from wellposed import penalties
from wellposed.cli.arguments import parser

X = np.random.default_rng(0).normal(size=(40, 6))
Y = 3 * X[:, 0] + np.random.default_rng(1).normal(size=40)


def test_auto_is_the_default_strength():
    defaults = {
        name: parameter.default
        for name in wp.__all__
        if callable(public := getattr(wp, name)) and public is not wp.ConvergenceWarning
        for parameter in inspect.signature(public).parameters.values()
        if parameter.name in ("alpha", "tau") and parameter.default is not parameter.empty
    }
    assert {name for name, value in defaults.items() if value != "auto"} == {"BasisPursuit"}


@pytest.mark.parametrize("kind", [wp.Lasso, wp.LADLasso, wp.DantzigSelector, wp.BasisPursuit])
def test_auto_is_cross_validation(kind):
    model = kind("auto").fit(X, Y)
    assert model.rule_ == "cv" and model.alpha_ == kind("cv").fit(X, Y).alpha_


@pytest.mark.parametrize("value", [None, "best"])
@pytest.mark.parametrize(
    "call",
    [
        lambda value: wp.denoise(Y, value),
        lambda value: wp.segment(Y, value),
        lambda value: wp.invert(X, Y, "l2", value),
        lambda value: wp.SignatureRegressor(tau=value).fit(X, Y),
    ],
)
def test_another_spelling_is_pointed_to_auto(call, value):
    with pytest.raises(ValueError, match=f"is {value!r}, but must be a number or .*auto"):
        call(value)


@pytest.mark.parametrize(
    ("line", "option"),
    [
        ("select d --target=y --out=o", "tau"),
        ("fit d --target=y --out=o", "alpha"),
        ("denoise d", "alpha"),
        ("segment d", "alpha"),
    ],
)
def test_commands_take_auto(line, option):
    assert getattr(parser().parse_args([*line.split(), f"--{option}=auto"]), option) == "auto"


@pytest.mark.parametrize(
    ("name", "penalty"),
    [
        ("l1", penalties.L1()),
        ("l2", penalties.L2()),
        ("sorted_l1", penalties.SortedL1()),
        ("tv", penalties.TotalVariation()),
    ],
)
@pytest.mark.parametrize(
    "coef",
    [
        lambda penalty: wp.solve(X, Y, penalty, 0.1).coef,
        lambda penalty: wp.Regressor(penalty, alpha=0.1).fit(X, Y).coef_,
        lambda penalty: wp.invert(X, Y, penalty, 0.1).coef,
    ],
)
def test_a_name_stands_for_its_penalty(coef, name, penalty):
    np.testing.assert_array_equal(coef(name), coef(penalty))


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("row_l2", penalties.RowL2),
        ("nuclear", penalties.Nuclear),
        ("mean_constrained", penalties.MeanConstrained),
    ],
)
def test_multitask_penalties_have_names(name, kind):
    assert type(wp.MultiTaskRegressor(name, alpha=0.1).fit(X, np.c_[Y, -Y]).penalty_) is kind


def test_a_list_of_names_is_tuned():
    assert len(wp.Regressor(["l1", "l2"]).fit(X, Y).curves_) == 2


def test_an_unknown_penalty_is_told_the_names():
    with pytest.raises(ValueError, match=r"penalty is 'gradient'.* l1, l2, .*potts$"):
        wp.solve(X, Y, "gradient", 0.1)
    with pytest.raises(ValueError, match=r"penalty is 'ridge'.* l1, l2, .*gradient"):
        wp.invert(X, Y, "ridge")
    with pytest.raises(TypeError, match="must be an instance"):
        wp.Regressor(penalties.L1).fit(X, Y)
