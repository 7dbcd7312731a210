"""What the selection and shared-parameter models share: their data, their starting values and their fit."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from nimiss.errors import listing
from nimiss.lme.status import Status
from nimiss.parallel import Arrays
from nimiss.sensitivity import likelihood
from nimiss.sensitivity.ascent import Climb, climb, curvature, inverse_of, settle
from nimiss.sensitivity.likelihood import FITTED, LANES, LAST, LAYERS, LEAVES, SEEN, STAYS, VALUE
from nimiss.sensitivity.plan import Failure, Plan, Question, Reference

# Beyond this SD of the unknown part of a logit, leaving is as good as decided by it and the link has run off.
DIVERGED_BEYOND = 6.0
_WIDEST_INTEGRAL = 21.0  # the largest such SD that the quadrature rules can take
_UNIDENTIFIED = 30  # times the MAR standard error: the likelihood is flat in a direction that moves the estimate
_LEAST_NOISE = 1e-4
_BATCH_CELLS = 80_000  # the data of a batch stays in the processor's cache


@dataclass(frozen=True)
class Layout:
    """The planned design as the likelihood takes it, in units in which every parameter is of order 1."""

    x: np.ndarray
    z: np.ndarray
    cells: np.ndarray
    w: np.ndarray
    terms: int
    slots: np.ndarray  # rows
    subjects: np.ndarray  # rows
    position: np.ndarray  # slots × n
    to_beta: np.ndarray  # coefficients × coefficients: from the likelihood's β to the model's
    from_b: np.ndarray  # q × q: from the model's random effects to the likelihood's

    def spread(self, rows: np.ndarray, fill: float = 0.0) -> np.ndarray:
        """The first rows × k as k × slots × n."""
        return _spread(rows, self.slots, self.subjects, self.position.shape, fill)


def lay_out(plan: Plan) -> Layout:
    design, bases = plan.design, plan.seen_model.bases
    shape = (plan.slots.max() + 1, -(-plan.people // LANES) * LANES)
    to_beta, to_b = bases.x * np.sqrt(plan.seen_rows), block_diag(*bases.z)
    z = np.hstack([term.z for term in design.random]) @ to_b
    cells = np.argwhere(block_diag(*(np.tri(term.z.shape[1]) for term in design.random)))
    w = _orthonormal(plan.covariates)
    return Layout(
        _spread(design.x @ to_beta, plan.slots, design.subjects, shape),
        _spread(z, plan.slots, design.subjects, shape),
        np.ascontiguousarray(cells),
        np.ascontiguousarray(np.pad(w.T, ((0, 0), (0, shape[1] - plan.people)))),
        plan.visits - 1,
        plan.slots,
        design.subjects,
        _spread(plan.position[:, None], plan.slots, design.subjects, shape, np.inf)[0],
        to_beta,
        np.linalg.inv(to_b),
    )


def _spread(
    rows: np.ndarray, slots: np.ndarray, subjects: np.ndarray, shape: tuple[int, ...], fill: float = 0.0
) -> np.ndarray:
    spread = np.full((rows.shape[1], *shape), fill)
    spread[:, slots[: len(rows)], subjects[: len(rows)]] = rows.T
    return spread


def _orthonormal(covariates: np.ndarray) -> np.ndarray:
    varying = covariates[:, np.ptp(covariates, axis=0) > 0]
    basis, sizes, _ = np.linalg.svd((varying - varying.mean(axis=0)) / varying.std(axis=0), full_matrices=False)
    return basis[:, sizes > 1e-7 * np.sqrt(len(covariates))] * np.sqrt(len(covariates))


class JointModel:
    """The likelihood of some outcomes. Each is measured in its `unit`: how far a value strays from the one before."""

    def __init__(self, layout: Layout, selection: bool, y: np.ndarray, fitted: np.ndarray, reached: np.ndarray) -> None:
        """`y` is seen rows × m, `fitted` is Xβ̂ for all planned rows, and `reached` is people × m."""
        self.layout, self.selection = layout, selection
        self.hazard_at = len(layout.x) + len(layout.cells) + 1
        self.link_at = self.hazard_at + layout.terms + len(layout.w) + 1
        self.size = self.link_at + (1 if selection else len(layout.z))
        self.data = _layers(layout, y, fitted, reached)
        self.persistence, self.unit = _step_to_step(self.data)
        for layer in (VALUE, FITTED, LAST):
            self.data[:, layer] /= self.unit[:, None, None]
        visit = self.data[:, LEAVES].argmax(axis=1)
        person = np.argsort(visit == 0, axis=1, kind="stable")
        self.leavers = np.stack([person, np.take_along_axis(visit, person, axis=1)], axis=2)

    def __call__(self, outcomes: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        layout, rules = self.layout, likelihood.quadrature_rules()
        design = (layout.x, layout.z, layout.cells, layout.w, layout.terms, self.selection, rules)
        return likelihood.log_likelihood(*design, self.data, self.leavers, outcomes, points)

    def start(self, random: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """The MAR fit, with covariance `random` (m × q × q) and variance `noise`, and each visit's share of leavers."""
        layout, theta = self.layout, np.zeros((len(noise), self.size))
        random, noise = layout.from_b @ random @ layout.from_b.T / self.unit[:, None, None] ** 2, noise / self.unit**2
        # A zero column of L is stationary, so begin a little inside the boundary.
        inside = 1e-3 * noise + 1e-9 * np.trace(random, axis1=1, axis2=2)
        factor = np.linalg.cholesky(random + inside[:, None, None] * np.eye(len(layout.z)))
        theta[:, len(layout.x) : self.hazard_at - 1] = factor[:, layout.cells[:, 0], layout.cells[:, 1]]
        theta[:, self.hazard_at - 1] = np.log(np.maximum(noise, _LEAST_NOISE))
        stay, leave = (self.data[:, layer, 1 : layout.terms + 1].sum(axis=2) + 0.5 for layer in (STAYS, LEAVES))
        theta[:, self.hazard_at : self.hazard_at + layout.terms] = np.log(leave / stay)
        return theta

    def with_psi(self, theta: np.ndarray, psi: np.ndarray | float) -> np.ndarray:
        """`theta` with this ψ₂, and the ψ₁ that leaves the hazard's dependence on the last value as it was."""
        moved = theta.copy()
        moved[:, -1], moved[:, -2] = psi, theta[:, -2] - psi * self.persistence
        return moved


def obstacle(plan: Plan) -> str | None:
    """Why the joint models cannot take this design."""
    if plan.has_repeats:
        return (
            "needs one value for each person and visit, and this table has several. "
            "Keep one condition with --where, or average them"
        )
    if plan.factors_beyond_person:
        return (
            f"needs people to be independent, so it cannot take random effects of {listing(plan.factors_beyond_person)}"
            ". Make a site a fixed effect, or keep one member of each family with --where"
        )
    return None


def fit_joint(plan: Plan, question: Question, mar: Reference, selection: bool, psi: tuple[float, ...] = ()) -> Arrays:
    """Fit by maximum likelihood, with the link estimated or with ψ₂ fixed at each `psi`. Arrays are m × settings."""
    layout, shape = lay_out(plan), (len(mar.sd), len(psi) or 1)
    found = {name: np.full(shape, np.nan) for name in ("setting", "chisq", "deviance")}
    found |= {name: np.full((*shape, len(question.contrasts)), np.nan) for name in ("estimate", "se")}
    found["status"] = np.repeat(mar.fits.status[:, None], shape[1], axis=1).astype(np.int16)
    fitted, size = np.flatnonzero(mar.fits.fitted), max(1, _BATCH_CELLS // layout.position.size)
    for batch in (fitted[at : at + size] for at in range(0, len(fitted), size)):
        means = plan.design.x @ mar.fits.solution[batch].T
        model = JointModel(layout, selection, mar.y[:, batch], means, mar.reached[:, batch])
        start = model.start(_random_covariance(mar, batch), mar.fits.sigma[batch] ** 2)
        for setting, fixed in enumerate(psi or [None]):
            link = None if fixed is None else fixed * model.unit / mar.sd[batch]
            for name, values in _summarise(model, question, mar, batch, *_maximise(model, start, link)).items():
                found[name][batch, setting] = values
    if psi:
        found["setting"][:], found["chisq"][:] = psi, np.nan
    links = np.full(shape, 1 if selection else len(layout.z))
    return found | {"df": np.repeat(mar.df[:, None], shape[1], axis=1), "links": links}


def _random_covariance(mar: Reference, batch: np.ndarray) -> np.ndarray:
    ends = np.cumsum([0, *(term.shape[1] for term in mar.fits.random)])
    covariance = np.zeros((len(batch), ends[-1], ends[-1]))
    for term, first, end in zip(mar.fits.random, ends, ends[1:], strict=False):
        covariance[:, first:end, first:end] = term[batch]
    return covariance


def _maximise(model: JointModel, start: np.ndarray, psi: np.ndarray | None) -> tuple[Climb, np.ndarray, np.ndarray]:
    """Where the search ended, the covariance of the parameters there, and a status."""
    outcomes, free, limit = np.arange(len(start)), np.arange(model.size), DIVERGED_BEYOND
    if psi is not None:
        start, free, limit = model.with_psi(start, psi), free[:-1], _WIDEST_INTEGRAL
    first = curvature(model, outcomes, start, model(outcomes, start)[1], free)
    inverse = inverse_of(*first, floor=model.data.shape[-1] / 100)
    if model.selection and psi is None:
        # The likelihood often has a maximum on each side of ψ₂ = 0, and a search from 0 can end on the lower one.
        state, other = (climb(model, outcomes, model.with_psi(start, side), inverse, limit) for side in (1, -1))
        higher = other.value > state.value
        for name, array in vars(other).items():
            getattr(state, name)[higher] = array[higher]
    else:
        state = climb(model, outcomes, start, inverse, limit)
    covariance, settled = settle(model, state, free, limit)
    status = np.where(state.size > limit, Failure.DIVERGED, np.where(settled, Status.OK, Status.NOT_CONVERGED))
    return state, covariance, np.where(model.leavers[:, 0, 1] > 0, status, Failure.NO_DROPOUT)


def _summarise(
    model: JointModel,
    question: Question,
    mar: Reference,
    batch: np.ndarray,
    state: Climb,
    covariance: np.ndarray,
    status: np.ndarray,
) -> Arrays:
    p, unit = len(model.layout.x), model.unit[:, None]
    rows, link = question.contrasts @ model.layout.to_beta, state.theta[:, model.link_at :]
    estimate = mar.estimate[batch] + unit * (state.theta[:, :p] @ rows.T)
    se = unit * np.sqrt(np.einsum("ka,mab,kb->mk", rows, covariance[:, :p, :p], rows))
    status[(status == Status.OK) & (se > _UNIDENTIFIED * mar.se[batch]).any(axis=1)] = Failure.NOT_IDENTIFIED
    ok = status == Status.OK
    precision = np.linalg.pinv(np.nan_to_num(covariance[:, model.link_at :, model.link_at :]), hermitian=True)
    found = {
        "estimate": estimate,
        "se": np.where(np.isnan(estimate), np.nan, se),
        "setting": link[:, 0] * mar.sd[batch] / model.unit if model.selection else np.full(len(batch), np.nan),
        "chisq": np.einsum("ma,mab,mb->m", link, precision, link),
        "deviance": mar.fits.n_obs[batch] * np.log(2 * np.pi * model.unit**2) - 2 * state.value,
    }
    for values in found.values():
        values[~ok] = np.nan
    return found | {"status": status}


def _layers(layout: Layout, y: np.ndarray, fitted: np.ndarray, reached: np.ndarray) -> np.ndarray:
    values, visits = layout.spread(y, np.nan), layout.terms + 1
    seen = ~np.isnan(values)
    data = np.zeros((len(values), len(LAYERS), *values.shape[1:]))
    data[:, SEEN] = seen
    # Centring at each visit only moves the αs, and keeps them apart from the ψs.
    centre = _mean_where(values, seen)
    data[:, VALUE], data[:, FITTED] = np.where(seen, values - centre, 0), layout.spread(fitted) - centre
    last, when = np.full(values[:, 0].shape, np.nan), np.full(values[:, 0].shape, -np.inf)
    for k in range(1, visits):
        for slot in (k - 1, *range(visits, values.shape[1])):
            newer = seen[:, slot] & (layout.position[slot] < k) & (layout.position[slot] > when)
            last, when = np.where(newer, values[:, slot], last), np.where(newer, layout.position[slot], when)
        stays, leaves = seen[:, k] & ~np.isnan(last), np.zeros(last.shape, dtype=bool)
        leaves[:, : len(reached)] = k - 1 == reached.T
        # Where nobody leaves, or nobody stays, αₖ is infinite and the visit says nothing.
        informative = (stays.any(axis=1) & leaves.any(axis=1))[:, None]
        at_risk = (stays | leaves) & informative
        data[:, STAYS, k], data[:, LEAVES, k] = stays & informative, leaves & informative
        data[:, LAST, k] = np.where(at_risk, last - _mean_where(last, at_risk), 0)
    return data


def _mean_where(values: np.ndarray, where: np.ndarray) -> np.ndarray:
    count = np.maximum(where.sum(axis=-1, keepdims=True), 1)
    return np.where(where, values, 0).sum(axis=-1, keepdims=True) / count


def _step_to_step(data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Among those who stay, the slope of a value on the one before, and the SD about that line."""

    def total(one: int, other: int) -> np.ndarray:
        return np.einsum("msn,msn,msn->m", data[:, STAYS], data[:, one], data[:, other])

    count, overall = total(STAYS, STAYS), np.sqrt(np.square(data[:, VALUE]).mean(axis=(1, 2)))
    slope = total(VALUE, LAST) / np.maximum(total(LAST, LAST), np.finfo(float).tiny)
    scatter = np.sqrt(np.abs(total(VALUE, VALUE) - slope * total(VALUE, LAST)) / np.maximum(count, 1))
    return slope, np.where(scatter > 1e-6 * overall, scatter, overall)
