from dataclasses import replace

import numpy as np
import pytest

from nimiss.errors import InputError
from nimiss.lme import gls
from nimiss.lme.fit import MixedModel, fit
from nimiss.lme.solver.optimum import find_optima
from nimiss.lme.status import Status
from tests.lme import designs, oracle
from tests.lme.make_lmertest_answers import ANSWERS

EACH = np.eye(4)


@pytest.mark.parametrize("name", designs.CASES)
def test_agrees_with_lmertest(name):
    with np.load(ANSWERS) as answers:
        theirs = answers[name]
    _, design, y, reml = designs.case(name, len(theirs))
    fits = fit(design, y, reml=reml, observed=False)
    assert np.all(fits.deviance < theirs[:, 0] + 1e-3)
    assert (fits.status == Status.SINGULAR).any()
    same = fits.deviance > theirs[:, 0] - 1e-4
    assert same.any()
    (estimate, se, df), theirs = (values[same] for values in fits.t_tests(EACH)), theirs[same]
    assert np.all(np.abs(estimate - theirs[:, 2:6]) < 0.005 * se)
    np.testing.assert_allclose(se, theirs[:, 6:10], rtol=0.005)
    np.testing.assert_allclose(df, theirs[:, 10:14], rtol=0.03)
    np.testing.assert_allclose(fits.sigma[same], theirs[:, 1], rtol=0.005)
    if name != "slope-days":  # there lmerTest takes one of the two rows for rounding error, and drops it
        f, _, df2 = (values[same] for values in fits.f_test(EACH[2:]))
        np.testing.assert_allclose(f, theirs[:, 14], rtol=0.01)
        np.testing.assert_allclose(df2, theirs[:, 15], rtol=0.03)


@pytest.mark.parametrize(("outcome", "lme4"), [(94, 239.497370), (149, 129.756454)])
def test_the_best_of_several_optima_is_found_in_a_small_sample(outcome, lme4):
    design = designs.design_of(designs.study(102, people=10, visits=5, keep=0.7), designs.THREE)
    y = designs.outcomes(design, 300, 2)
    y[:, ::2] += np.random.default_rng(2).standard_t(2, y[:, ::2].shape)
    assert fit(design, y[:, [outcome]]).deviance[0] < lme4 + 1e-3


def test_observed_information_is_the_inverse_hessian_of_the_whole_likelihood():
    design = designs.design_of(designs.study(1, people=25, keep=0.6), designs.SLOPE)
    y = designs.outcomes(design, 12, 1)
    fits = fit(design, y, reml=False)
    outcome = np.flatnonzero(fits.status == Status.OK)[0]
    root = np.linalg.cholesky(fits.random[0][outcome])

    def objective(point):
        lower = np.array([[point[4], 0], [point[5], point[6]]])
        return oracle.minus_log_likelihood(design, y[:, outcome], point[:4], [lower @ lower.T], point[7])

    optimum = np.array([*fits.beta[outcome], *root[np.tril_indices(2)], fits.sigma[outcome]])
    assert 2 * objective(optimum) == pytest.approx(fits.deviance[outcome])
    inverse = np.linalg.inv(oracle.hessian(objective, optimum))[:4, :4]
    np.testing.assert_allclose(fits.covariance[outcome], inverse, rtol=1e-3, atol=1e-6)
    np.testing.assert_allclose(fits.t_tests(EACH)[1][outcome] ** 2, np.diag(inverse), rtol=1e-4)
    assert np.abs(np.diag(fits.expected[outcome]) / np.diag(inverse) - 1).max() > 1e-3


@pytest.mark.parametrize("name", ["slope-gaps", "three", "nested-slope", "crossed", "crossed-slope"])
def test_row_order_labels_and_neighbours_change_nothing(name):
    _, design, y, _ = designs.case(name, 12)
    rng = np.random.default_rng(0)
    order = rng.permutation(len(y))
    shuffled = design.take(order)
    relabelled = tuple(replace(term, codes=rng.permutation(500)[term.codes]) for term in shuffled.random)
    ours, theirs = fit(design, y), fit(replace(shuffled, random=relabelled), y[order])
    np.testing.assert_allclose(ours.t_tests(EACH), theirs.t_tests(EACH), rtol=1e-5, atol=1e-8)
    np.testing.assert_array_equal(fit(design, y[:, 5:6]).optima.beta[0], ours.optima.beta[5])


def test_units_change_nothing():
    table = designs.study(2)
    design = designs.design_of(table, designs.SLOPE)
    y = designs.outcomes(design, 20, 2, gaps=0.1)
    ours = fit(design, y)
    theirs = fit(designs.design_of(table.assign(age=table.age * 365.25 + 40_000), designs.SLOPE), y * 1e-3 + 1e3)
    scale = np.array([1e-3 / 365.25, 1e-3 / 365.25, 1])[:, None, None]
    np.testing.assert_allclose(np.array(ours.t_tests(EACH[1::2])) * scale, theirs.t_tests(EACH[1::2]), rtol=1e-5)
    np.testing.assert_array_equal(ours.status, theirs.status)


def test_a_missing_value_is_a_missing_row():
    _, design, y, _ = designs.case("crossed", 5)
    fits = fit(design, y)
    for outcome, seen in enumerate(~np.isnan(y.T)):
        alone = fit(design.take(seen), y[seen, outcome, None])
        assert alone.deviance[0] == pytest.approx(fits.deviance[outcome], abs=1e-7)
        assert (fits.n_obs[outcome], fits.n_subjects[outcome]) == (seen.sum(), len(set(design.subjects[seen])))


@pytest.mark.parametrize(("absent", "estimable"), [(1, [0, 1]), (0, [])])
def test_where_a_group_has_no_data_its_coefficients_are_nan(absent, estimable):
    table, design, y, _ = designs.case("slope", 3)
    y[table.group == absent] = np.nan
    fits = fit(design, y)
    assert np.flatnonzero(~np.isnan(fits.beta[0])).tolist() == estimable
    assert np.isnan(fits.f_test(EACH[2:])).all()
    rows = (table.group != absent).to_numpy()
    alone = fit(replace(design, x=design.x[:, :2]).take(rows), y[rows])
    own_slope = np.array([[0, 1, 0, 1.0 - absent]])
    np.testing.assert_allclose(fits.t_tests(own_slope), alone.t_tests(np.eye(2)[1:]), rtol=1e-4)
    np.testing.assert_allclose(fits.deviance, alone.deviance)


def test_a_failed_fit_is_a_status_and_nan():
    table, design, y, _ = designs.case("intercept", 6)
    y[:, 1], y[:, 2], y[3:, 3] = 2.5, np.nan, np.nan
    y[:, 4] = np.random.default_rng(0).normal(size=60)[table.id]
    y[:, 5] = 1e6 + table.age
    fits = fit(design, y)
    failures = [Status.CONSTANT, Status.TOO_FEW_ROWS, Status.TOO_FEW_ROWS, Status.NO_RESIDUAL, Status.CONSTANT]
    assert fits.fitted[0] and fits.status[1:].tolist() == failures
    assert np.isnan(fits.beta[1:]).all() and np.isnan(fits.deviance[1:]).all()
    assert np.isnan(np.array(fits.t_tests(EACH))[:, 1:]).all()


def test_one_row_a_person_gives_least_squares():
    design = designs.design_of(designs.study(3, visits=1), designs.INTERCEPT)
    y = designs.outcomes(design, 4, 3)
    beta, squares, *_ = np.linalg.lstsq(design.x, y)
    estimate, se, df = (fits := fit(design, y)).t_tests(EACH)
    assert np.all(fits.status == Status.SINGULAR)
    np.testing.assert_allclose(estimate, beta.T)
    np.testing.assert_allclose(se**2, np.outer(squares / 56, np.diag(np.linalg.inv(design.x.T @ design.x))))
    np.testing.assert_allclose(df, 56, rtol=1e-5)


def test_a_group_effect_from_one_person_a_group_has_no_test():
    table, design, y, _ = designs.case("intercept", 5)
    y[table.id > 1] = np.nan
    assert np.isnan(fit(design, y).t_tests(EACH[2:3])).all()


@pytest.mark.parametrize("ratio", [1e2, 1e4])
def test_people_may_differ_far_more_than_their_scans(ratio):
    table = designs.study(4, keep=1)
    rng = np.random.default_rng(4)
    y = rng.normal(size=(len(table), 30)) + ratio * rng.normal(size=(60, 30))[table.id]
    fits = fit(designs.design_of(table, designs.SLOPE), y)
    assert fits.fitted.all()
    assert fits.sigma.mean() == pytest.approx(1, rel=0.06)


@pytest.mark.parametrize("reml", [True, False])
def test_condensing_a_large_design_changes_nothing(reml):
    table = designs.study(5, people=4000, visits=2, sites=3)
    model = MixedModel(designs.design_of(table, designs.CROSSED))
    assert model._condensed is not None
    y = designs.outcomes(model.design, 6, 5, mean=1e6)
    y[7, 2] = np.nan
    fits = model.fit(y, reml=reml)
    plain = replace(fits, optima=find_optima(model.layout, y, reml))
    np.testing.assert_allclose(fits.deviance, plain.deviance, atol=1e-5)
    np.testing.assert_allclose(fits.t_tests(EACH), plain.t_tests(EACH), rtol=1e-4)
    np.testing.assert_array_equal(fits.optima.counts[:, :3], plain.optima.counts[:, :3])


@pytest.mark.parametrize("name", ["slope-gaps", "three", "uncorrelated", "nested-slope", "crossed", "crossed-slope"])
def test_solve_is_the_inverse_of_v(name):
    _, design, y, _ = designs.case(name, 3)
    model = MixedModel(design)
    fits = model.fit(y)
    solved = gls.solve(model, fits, y, design.x)
    for outcome, seen in enumerate(~np.isnan(y.T)):
        v = oracle.fitted_covariance(design, fits, outcome, seen)
        np.testing.assert_allclose(v @ solved[seen, :, outcome], design.x[seen], atol=1e-8)
        assert not solved[~seen, :, outcome].any()


def test_too_wide_a_random_term_is_refused():
    _, design, _, _ = designs.case("slope", 1)
    wide = replace(design.random[0], z=np.random.default_rng(0).normal(size=(len(design.x), 13)))
    with pytest.raises(InputError, match="13 columns, and the limit is 12"):
        MixedModel(replace(design, random=(wide,)))
