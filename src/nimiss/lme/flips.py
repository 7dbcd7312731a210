"""The standardised sign-flip score test, at every outcome of a chunk with the same flips.

The model without the tested columns x is fitted once. With W the rest and x̃ the part of x that W does not explain,
block i has the score uᵢ = x̃ᵢ'Vᵢ⁻¹(yᵢ − Wᵢγ̂), and T(s) = Σsᵢuᵢ / √(x̃'V⁻¹x̃ − a'(W'V⁻¹W)⁻¹a), a = ΣsᵢWᵢ'Vᵢ⁻¹x̃ᵢ.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from nimiss.compiled import kernel
from nimiss.data.design import Design
from nimiss.data.outcomes import Chunk
from nimiss.errors import InputError
from nimiss.lme import gls
from nimiss.lme.fit import MixedModel, orthonormal
from nimiss.lme.fits import independent_rows
from nimiss.lme.solver.layout import connected_blocks, side_by_side
from nimiss.parallel import Arrays

_MANY_BLOCKS = 30
_FAMILY_SIZE = 8  # people; larger groups, when they are few, are sites
_OUTCOMES_AT_ONCE = 256
_FLIPS_AT_ONCE = 256


@dataclass(frozen=True)
class FlipTest:
    null: MixedModel
    tested: np.ndarray  # rows × df
    blocks: np.ndarray  # rows
    terms: list[int]  # the full model's random terms that `null` has
    in_fixed: tuple[str, ...]  # grouping factors that were too coarse to flip, and stand in W

    @property
    def n_blocks(self) -> int:
        return int(self.blocks.max()) + 1

    def threshold(self, p: float) -> float:
        """The |T| with this p. For several columns T is the root of a χ²."""
        return float(np.sqrt(special.chdtri(self.tested.shape[1], p)))


@dataclass(frozen=True)
class Flips:
    test: FlipTest
    signs: np.ndarray  # flips × blocks, as packed bits
    threshold: float  # values beyond it are kept, for clusters


def flip_test(design: Design, name: str, rows: np.ndarray) -> FlipTest | None:
    """The test that these sums of coefficients are 0; None where the design cannot estimate them."""
    q, basis, _ = orthonormal(design.x)
    weights = independent_rows(rows, basis) @ basis
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    kept = q.any(axis=0)  # complete cases may lack a whole group
    if np.abs(weights[:, ~kept]).max(initial=0) > 1e-7:
        return None
    q, weights = q[:, kept], weights[:, kept]
    tested, rest = q @ orthonormal(weights.T)[0], q @ np.linalg.svd(weights)[2][len(weights) :].T
    terms = _flipped_terms(design)
    flipped = tuple(design.random[index] for index in terms)
    coarse = [term for index, term in enumerate(design.random) if index not in terms]
    everything = orthonormal(np.hstack([rest, side_by_side(coarse, np.zeros(len(q), int))[0]]))[0]
    rest = everything[:, everything.any(axis=0)]
    groups = tuple(dict.fromkeys(term.group for term in coarse))
    if np.linalg.svd(tested - rest @ (rest.T @ tested), compute_uv=False).min() < 1e-6:
        raise InputError(
            f"--test {name}: this effect lies between the levels of {' and '.join(groups)}, which are too few to flip. "
            "Read its corrected p in the tables or maps, without --test."
        )
    null = MixedModel(Design(rest, ("",) * rest.shape[1], flipped, design.subjects))
    return FlipTest(null, tested, connected_blocks(flipped), terms, groups)


def _flipped_terms(design: Design) -> list[int]:
    """The terms that leave blocks to flip (people, families), without those that would not (sites)."""
    people, terms = len(np.unique(design.subjects)), design.random
    flipped: list[int] = []
    before = 0
    for index in sorted(range(len(terms)), key=lambda index: -len(np.unique(terms[index].codes))):
        blocks = connected_blocks([terms[each] for each in (*flipped, index)]).max() + 1
        if not flipped or blocks >= min(before, _MANY_BLOCKS) or (blocks > 5 and blocks * _FAMILY_SIZE >= people):
            flipped, before = [*flipped, index], blocks
    return flipped


def draw_signs(test: FlipTest, count: int, seed: np.random.SeedSequence) -> np.ndarray:
    return np.random.default_rng(seed).integers(0, 256, (count, -(-test.n_blocks // 8)), np.uint8)


def flip_chunk(flips: Flips, unit: tuple[Chunk, np.ndarray, np.ndarray]) -> Arrays:
    """The data's T at each outcome, each flip's largest |T|, and the flips' values beyond the threshold.

    The unit also has the full model's findings: where it can estimate what is tested, and its optima's roots.
    """
    chunk, estimable, roots = unit
    y = chunk.load()
    y[:, ~estimable] = np.nan
    df, count = flips.test.tested.shape[1], len(flips.signs)
    largest, beyond = np.zeros(count, np.float32), []
    size = flips.test.null.layout.structure.terms[:, 0].max()
    guess = roots[:, flips.test.terms, :size, :size]
    pieces = [slice(start, start + _OUTCOMES_AT_ONCE) for start in range(0, len(guess), _OUTCOMES_AT_ONCE)]
    scored, statistics, effective = zip(*(_scores(flips.test, y[:, some], guess[some]) for some in pieces), strict=True)
    found = np.empty((3, _FLIPS_AT_ONCE * _OUTCOMES_AT_ONCE), np.float32)
    for first in range(0, count, _FLIPS_AT_ONCE):
        bits = np.unpackbits(flips.signs[first : first + _FLIPS_AT_ONCE], axis=1, count=flips.test.n_blocks)
        signs, start = 1 - 2 * bits.astype(np.float32), chunk.start
        for scores in scored:
            sums = (signs @ scores.reshape(len(scores), -1)).reshape(len(signs), df, -1, scores.shape[-1])
            kept = _standardise(sums, flips.threshold, largest[first:], found)
            beyond.append(
                (
                    found[0, :kept].astype(np.int32) + first,
                    found[1, :kept].astype(np.int32) + start,
                    found[2, :kept].copy(),
                )
            )
            start += scores.shape[-1]
    flip, outcome, value = (np.concatenate(part) for part in zip(*beyond, strict=True))
    return {
        "statistic": np.concatenate(statistics),
        "effective_blocks": np.concatenate(effective),
        "largest": largest,
        "flip": flip,
        "outcome": outcome,
        "value": value,
    }


def _scores(test: FlipTest, y: np.ndarray, guess: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Blocks × df × (uᵢ, then aᵢ) × outcomes, whitened so that x̃'V⁻¹x̃ and W'V⁻¹W are I; T; and (Σdᵢ)²/Σdᵢ²."""
    w, x, (n, m) = test.null.design.x, test.tested, y.shape
    p, df = w.shape[1], x.shape[1]
    fits = test.null.fit(y, guess=guess)
    root = np.nan_to_num(fits.root)
    solved = gls.solve(test.null, fits, y, np.hstack([w, x]))
    cross = np.tensordot(np.hstack([w, x]), solved[:, p:], (0, 0)).transpose(2, 0, 1)
    explained = root @ cross[:, :p]
    information = cross[:, p:] - explained.mT @ explained
    values, vectors = np.linalg.eigh(information) if df > 1 else (information[:, 0], np.ones((m, 1, 1)))
    valid = fits.fitted & (values[:, 0] > 1e-10 * np.trace(cross[:, p:], axis1=1, axis2=2))
    whiten = vectors * (valid[:, None] / np.sqrt(np.where(valid[:, None], values, 1.0)))[:, None, :]
    mix = np.ascontiguousarray(np.concatenate([-root.mT @ explained @ whiten, whiten], axis=1).transpose(2, 1, 0))
    weights = np.einsum("ncm,dcm->ndm", solved, mix)  # V⁻¹x̃

    def by_block(columns: np.ndarray) -> sparse.csr_array:
        places = (test.blocks[:, None] * columns.shape[1] + np.arange(columns.shape[1])).ravel()
        entries = (columns.ravel(), (places, np.repeat(np.arange(n), columns.shape[1])))
        return sparse.csr_array(entries, shape=(test.n_blocks * columns.shape[1], n))

    residual = y - w @ fits.solution.T
    residual[np.isnan(residual)] = 0.0
    u = by_block(np.ones((n, 1))) @ (weights * residual[:, None]).reshape(n, -1)
    crossed = (by_block(np.hstack([w, x])) @ weights.reshape(n, -1)).reshape(test.n_blocks, p + df, df, m)
    scores = np.empty((test.n_blocks, df, 1 + p, m), np.float32)
    scores[:, :, 0] = u.reshape(-1, df, m)
    scores[:, :, 1:] = np.einsum("bcdm,wcm->bdwm", crossed[:, :p], np.ascontiguousarray(root.transpose(1, 2, 0)))
    shares = np.einsum("bcdm,dcm->bm", crossed, mix)
    totals = u.reshape(-1, df, m).sum(axis=0)
    statistic = totals[0] if df == 1 else np.linalg.norm(totals, axis=0)
    effective = df**2 / np.where(valid, (shares**2).sum(axis=0), np.nan)
    return scores, np.where(valid, statistic, np.nan), effective


@kernel
def _standardise(sums: np.ndarray, threshold: float, largest: np.ndarray, found: np.ndarray) -> int:
    """sums: flips × df × (u, then a) × outcomes. T² = u'(I − aa')⁻¹u, by Cholesky with outcomes as the inner loop.

    Raises `largest`, lists (flip, outcome, T) beyond the threshold in `found`, and returns their number.
    """
    flips, df, width, m = sums.shape
    lower, value, squares = np.empty((df, df, m), np.float32), np.empty(m, np.float32), np.empty(m, np.float32)
    zero, one, least = np.float32(0), np.float32(1), np.float32(1e-4)
    kept = 0
    for flip in range(flips):
        for v in range(m):
            squares[v] = zero
        for i in range(df):
            for j in range(i + 1):
                for v in range(m):
                    value[v] = one if i == j else zero
                for w in range(1, width):
                    for v in range(m):
                        value[v] -= sums[flip, i, w, v] * sums[flip, j, w, v]
                for k in range(j):
                    for v in range(m):
                        value[v] -= lower[i, k, v] * lower[j, k, v]
                if j < i:
                    for v in range(m):
                        lower[i, j, v] = value[v] * lower[j, j, v]
                        sums[flip, i, 0, v] -= lower[i, j, v] * sums[flip, j, 0, v]
            for v in range(m):  # a flip that W explains in full has neither score nor variance
                lower[i, i, v] = one / np.sqrt(value[v] if value[v] > least else least)
                sums[flip, i, 0, v] *= lower[i, i, v]
                squares[v] += sums[flip, i, 0, v] * sums[flip, i, 0, v]
        bar = np.float32(min(threshold, largest[flip]) ** 2)
        for v in range(m):
            if squares[v] > bar:
                size = np.sqrt(squares[v])
                largest[flip] = max(largest[flip], size)
                if size > threshold:
                    found[0, kept], found[1, kept], found[2, kept] = flip, v, sums[flip, 0, 0, v] if df == 1 else size
                    kept += 1
    return kept
