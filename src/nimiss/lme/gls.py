"""Products with V⁻¹, for outcomes that are already fitted."""

import numpy as np

from nimiss.compiled import kernel
from nimiss.data.design import Design
from nimiss.lme.fit import MixedModel
from nimiss.lme.fits import Fits
from nimiss.lme.solver.layout import connected_blocks

_SIDE_BY_SIDE = 128  # outcomes whose scratch stays in the cache


def independent_blocks(design: Design) -> np.ndarray:
    """A code from 0 for each row. Rows of different blocks share no random effect."""
    return connected_blocks(design.random)


def solve(model: MixedModel, fits: Fits, y: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """V⁻¹ · columns, as rows × columns × outcomes, where V includes σ² and has the rows at which y is not NaN.

    `columns` is rows × k, or rows × k × outcomes. Other rows are 0, and so are outcomes without a fit.
    """
    seen = np.isfinite(y) & fits.fitted
    solved = _solve_blocks(model, fits, seen, columns)
    structure = model.layout.structure
    if structure.shared:  # Woodbury's identity adds the crossed terms
        g = np.empty((len(y), structure.shared))
        g[model.layout.order] = model.layout.blocks.columns[:, : structure.shared]
        root = np.zeros((y.shape[1], structure.shared, structure.shared))
        for term, first in structure.shared_levels:
            size = structure.terms[term, 0]
            root[:, first : first + size, first : first + size] = fits.optima.roots[:, term, :size, :size]
        for outcome in range(0, y.shape[1], step := max(1, 2**22 // g.size)):
            some = slice(outcome, outcome + step)
            solved_g = _solve_blocks(model, fits, seen[:, some], g, some).transpose(2, 0, 1) @ root[some]
            inner = np.eye(structure.shared) + root[some].mT @ (g.T @ solved_g)
            along = root[some].mT @ np.tensordot(g, solved[:, :, some], (0, 0)).transpose(2, 0, 1)
            solved[:, :, some] -= (solved_g @ np.linalg.solve(inner, along)).transpose(1, 2, 0)
    solved *= np.nan_to_num(fits.sigma**-2)
    return solved


def residuals(model: MixedModel, fits: Fits, y: np.ndarray) -> np.ndarray:
    """What neither the fixed nor the random effects explain, in units of σ. NaN where y is, and without a fit."""
    marginal = y - model.design.x @ fits.solution.T
    solved = solve(model, fits, y, np.nan_to_num(marginal)[:, None])[:, 0] * fits.sigma
    return np.where(np.isnan(y), np.nan, solved)


def _solve_blocks(
    model: MixedModel, fits: Fits, seen: np.ndarray, columns: np.ndarray, some: slice = slice(None)
) -> np.ndarray:
    order, blocks, structure = model.layout
    roots = fits.optima.roots[some]
    triangles = [(term, *np.tril_indices(size)) for term, size in enumerate(structure.terms[:, 0])]
    lower = np.hstack([roots[:, term, i, j] for term, i, j in triangles])
    upper = np.hstack([roots[:, term, j, i] for term, i, j in triangles])
    shape = np.searchsorted(structure.shapes[:, 4], blocks.places[:, 0], side="right") - 1
    out = np.empty((len(seen), columns.shape[1], seen.shape[1]))
    out[...] = columns if columns.ndim == 3 else columns[:, :, None]
    spans, entries = np.ascontiguousarray(structure.shapes[shape][:, [1, 5, 6]]), structure.entries
    both = np.ascontiguousarray([lower.T, upper.T])
    _solve_in_place(order, blocks.starts, spans, entries, blocks.z, both, np.ascontiguousarray(seen), out)
    return out


@kernel
def _solve_in_place(
    order: np.ndarray,
    starts: np.ndarray,
    spans: np.ndarray,
    entries: np.ndarray,
    z: np.ndarray,
    roots: np.ndarray,
    seen: np.ndarray,
    out: np.ndarray,
) -> None:
    """out ← (I + UU')⁻¹ out = out − U(I + U'U)⁻¹U' out, block by block, with U = ZΛ on the seen rows.

    Outcomes are the inner loop. spans: blocks × (size, first entry, end entry). roots: Λ's two triangles × k × m.
    """
    tallest, widest = 1, z.shape[1]
    for block in range(len(spans)):
        tallest = max(tallest, starts[block + 1] - starts[block])
    u = np.empty((tallest, widest, _SIDE_BY_SIDE))
    lower = np.empty((widest, widest, _SIDE_BY_SIDE))
    sums = np.empty((widest, _SIDE_BY_SIDE))
    for first in range(0, out.shape[2], _SIDE_BY_SIDE):
        n = min(_SIDE_BY_SIDE, out.shape[2] - first)
        for block in range(len(spans)):
            start, height, size = starts[block], starts[block + 1] - starts[block], spans[block, 0]
            for i in range(height):
                present = seen[order[start + i], first:]
                for a in range(size):
                    for v in range(n):
                        u[i, a, v] = 0.0
                for entry in range(spans[block, 1], spans[block, 2]):
                    a, b = entries[entry, 1], entries[entry, 2]
                    weight, root = z[start + i, a], roots[int(a < b), entries[entry, 0], first:]
                    for v in range(n):
                        u[i, b, v] += weight * root[v] * present[v]
            # U ← U L⁻ᵀ for LL' = I + U'U, by Gram–Schmidt on U stacked above I, whose lower part is `lower`.
            for a in range(size):
                for b in range(size):
                    for v in range(n):
                        lower[a, b, v] = 1.0 if a == b else 0.0
                for b in range(a + 1):
                    for v in range(n):
                        sums[0, v] = 0.0
                    for i in range(height):
                        for v in range(n):
                            sums[0, v] += u[i, a, v] * u[i, b, v]
                    for c in range(b + 1):
                        for v in range(n):
                            sums[0, v] += lower[a, c, v] * lower[b, c, v]
                    if a == b:
                        for v in range(n):
                            sums[0, v] = 1.0 - 1.0 / np.sqrt(sums[0, v])
                    for i in range(height):
                        for v in range(n):
                            u[i, a, v] -= sums[0, v] * u[i, b, v]
                    for c in range(b + 1):
                        for v in range(n):
                            lower[a, c, v] -= sums[0, v] * lower[b, c, v]
            for column in range(out.shape[1]):
                for a in range(size):
                    for v in range(n):
                        sums[a, v] = 0.0
                for i in range(height):
                    values, present = out[order[start + i], column, first:], seen[order[start + i], first:]
                    for v in range(n):
                        values[v] = values[v] if present[v] else 0.0
                    for a in range(size):
                        for v in range(n):
                            sums[a, v] += u[i, a, v] * values[v]
                for i in range(height):
                    values = out[order[start + i], column, first:]
                    for a in range(size):
                        for v in range(n):
                            values[v] -= u[i, a, v] * sums[a, v]
