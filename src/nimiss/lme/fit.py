"""Exact ML and REML fits of one design to many outcomes, each with its own missing rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from nimiss.data.design import Design, RandomTerm
from nimiss.errors import InputError
from nimiss.lme.fits import Bases, Fits
from nimiss.lme.solver.condense import condense
from nimiss.lme.solver.layout import choose_local, lay_out, side_by_side
from nimiss.lme.solver.optimum import Optima, find_optima

MOST_RANDOM_COLUMNS = 12  # of one term
MOST_SHARED_COLUMNS = 1000


class MixedModel:
    """A design made ready for the solver. Build it once, and fit it chunk by chunk from any thread."""

    def __init__(self, design: Design) -> None:
        self.design = design
        x, x_basis, x_scales = orthonormal(design.x)
        self.terms, z_bases = [], []
        no_term = RandomTerm("", design.subjects, np.zeros((len(x), 1)), ("",))  # the solver then gives OLS
        for term in design.random or (no_term,):
            if term.z.shape[1] > MOST_RANDOM_COLUMNS:
                raise InputError(
                    f"The random term of '{term.group}' has {term.z.shape[1]} columns, and the limit is "
                    f"{MOST_RANDOM_COLUMNS}. Use a slope or a spline in place of a factor with many levels."
                )
            z, basis, _ = orthonormal(term.z)
            self.terms.append(replace(term, z=z * np.sqrt(len(z))))
            z_bases.append(basis * np.sqrt(len(z)))
        self.bases = Bases(x_basis, x_scales, tuple(z_bases))

        self.local = choose_local(self.terms, x.shape[1])
        shared = [term for index, term in enumerate(self.terms) if index not in self.local]
        if sum(len(np.unique(term.codes)) * term.z.shape[1] for term in shared) > MOST_SHARED_COLUMNS:
            raise InputError(
                f"'{shared[0].group}' is crossed with another grouping factor, and such terms may have "
                f"{MOST_SHARED_COLUMNS:,} random effects in all. Check that its labels are right, or drop the term."
            )
        g, counts = side_by_side(shared, np.zeros(len(x), int))
        arguments = (self.terms, self.local, np.hstack([g, x]), design.subjects, counts[0])
        self.layout = lay_out(*arguments)
        self._condensed = condense(self.layout, *arguments)

    def fit(self, y: np.ndarray, *, reml: bool = True, observed: bool = True, guess: np.ndarray | None = None) -> Fits:
        """`y` is rows × outcomes, with NaN for missing. `guess` is a similar model's `optima.roots`."""
        y = np.ascontiguousarray(y, dtype=float)
        plain = partial(find_optima, self.layout)
        if self._condensed is None or not (whole := np.isfinite(y).all(axis=0)).any():
            optima = plain(y, reml, guess)
        elif whole.all():
            optima = self._condensed.find_optima(y, reml, guess)
        else:
            routes = ((self._condensed.find_optima, whole), (plain, ~whole))
            parts = [find(y.compress(some, 1), reml, None if guess is None else guess[some]) for find, some in routes]
            back = np.argsort(np.argsort(~whole, kind="stable"))
            optima = Optima(*(np.concatenate(pair)[back] for pair in zip(*parts, strict=True)))
        return Fits(optima, self.bases, reml, observed)


def fit(design: Design, y: np.ndarray, *, reml: bool = True, observed: bool = True) -> Fits:
    return MixedModel(design).fit(y, reml=reml, observed=observed)


def chunk_size(design: Design) -> int:
    """Outcomes in one unit of work. It depends on the design alone, so that `--jobs` changes no bit."""
    rows, p = design.x.shape
    return int(np.clip(2**21 // (rows + 2 * (design.n_variance_parameters + 2) * p * p), 16, 1000))


def orthonormal(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Q = columns · basis, with a triangular basis, and |Rⱼⱼ|. Then units and offsets do not matter.

    A column that the earlier ones span becomes 0, which the solver leaves out.
    """
    rows, count = columns.shape
    q, basis, scales = np.zeros((count, rows)), np.eye(count), np.ones(count)
    spanned = np.zeros(count, bool)
    for j, column in enumerate(np.array(columns.T, float)):
        length = np.linalg.norm(column)
        for _ in range(2):
            along = q[:j] @ column
            column -= along @ q[:j]
            basis[:, j] -= basis[:, :j] @ along
        left = np.linalg.norm(column)
        spanned[j] = left <= 1e-10 * length
        scales[j] = (length or 1.0) if spanned[j] else left
        q[j] = 0.0 if spanned[j] else column / left
        basis[:, j] /= scales[j]
    return q.T, basis, scales
