"""The spatial autocorrelation of residuals, and the cluster sizes that noise so smooth reaches (Cox et al. 2017)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft, optimize, special

from nimiss.data.space import Grid
from nimiss.parallel import Arrays, Runner
from nimiss.spatial.clusters import Graph, connect, largest_masses

_LONGEST_LAG = 16  # voxels, or _LONGEST_MM if that is more
_LONGEST_MM = 40.0
_FADED = 0.02  # the fit ends half as far again as where the correlation falls to this
_ACROSS_THE_WRAP, _AT_THE_ANTIPODE = 0.05, 0.002  # the most correlation there, on the torus of the simulation
_VOXELS_A_UNIT = 1 << 25
_VOXELS_AT_ONCE = 1 << 17


@dataclass(frozen=True)
class Acf:
    """The correlation at r mm is a·exp(−r²/2b²) + (1 − a)·exp(−r/c)."""

    a: float
    b: float
    c: float

    def __call__(self, r: np.ndarray | float) -> np.ndarray:
        return self.a * np.exp(-np.square(r) / (2 * self.b**2)) + (1 - self.a) * np.exp(-np.divide(r, self.c))

    @property
    def fwhm(self) -> float:
        """The width of this curve at half its height, in mm."""
        return 2 * self.radius(0.5)

    def radius(self, correlation: float) -> float:
        return optimize.brentq(lambda r: self(r) - correlation, 0, 20 * max(self.b, self.c))


class Autocorrelation:
    """Sums over residual volumes, which may come a few at a time."""

    def __init__(self, grid: Grid) -> None:
        self._grid, self._mask = grid, _cropped(grid.mask)
        reach = np.maximum(_LONGEST_LAG, np.ceil(_LONGEST_MM / grid.voxel_sizes)).astype(int)
        self._reach = np.minimum(reach, np.array(self._mask.shape) - 1)
        self._shape = tuple(fft.next_fast_len(int(length), real=True) for length in self._mask.shape + self._reach)
        self._sums = np.zeros((2, *self._shape[:2], self._shape[2] // 2 + 1))

    def add(self, residuals: np.ndarray) -> None:
        """Volumes × voxels of the mask, NaN where missing, each voxel scaled to the same variance."""
        for values in residuals:
            seen = np.isfinite(values)
            self._sums[0] += self._power(np.where(seen, values, 0))
            self._sums[1] += self._power_of_mask if seen.all() else self._power(seen)

    def curve(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Distances in mm, the correlation at each, and its number of pairs of voxels."""
        lags = [np.arange(-reach, reach + 1) for reach in self._reach]
        products, pairs = (fft.irfftn(sums, self._shape)[np.ix_(*lags)].ravel() for sums in self._sums)
        distances, shell = np.unique(_distances(lags, self._grid).round(3), return_inverse=True)
        products, pairs = np.bincount(shell.ravel(), products), np.bincount(shell.ravel(), pairs)
        kept = pairs > max(0.5, 1e-4 * pairs[0])  # fewer are the transform's rounding
        if not kept[0] or products[0] <= 0:
            return np.zeros(1), np.ones(1), np.zeros(1)
        return distances[kept], products[kept] / pairs[kept] / (products[0] / pairs[0]), pairs[kept]

    def fit(self) -> Acf:
        distances, correlation, _ = self.curve()
        step = self._grid.voxel_sizes.min()
        if len(distances) < 2:  # no two voxels to compare
            return Acf(1.0, step / 10, step / 10)
        faded = distances[correlation < _FADED].min(initial=np.inf)
        used = slice(1, max(np.searchsorted(distances, 1.5 * faded, "right"), 5))
        root_weight = np.sqrt(np.gradient(distances))[used]  # every millimetre counts alike
        r, observed = distances[used], correlation[used] * root_weight

        # The curve is linear in a, so a grid over b and c finds the right valley.
        widths = np.geomspace(step / 10, 2 * r[-1], 24)
        bell = root_weight * np.exp(-((r / widths[:, None, None]) ** 2) / 2)
        tail = root_weight * np.exp(-r / widths[:, None])
        share = np.clip(((bell - tail) * (observed - tail)).sum(-1) / (((bell - tail) ** 2).sum(-1) + 1e-300), 0, 1)
        misfit = ((share[..., None] * (bell - tail) + tail - observed) ** 2).sum(-1)
        b, c = np.unravel_index(misfit.argmin(), misfit.shape)
        best = optimize.least_squares(
            lambda x: Acf(*x)(r) * root_weight - observed,
            [share[b, c], widths[b], widths[c]],
            bounds=([0, widths[0], widths[0]], [1, widths[-1], widths[-1]]),
            x_scale=[1, step, step],
        )
        return Acf(*map(float, best.x))

    @cached_property
    def _power_of_mask(self) -> np.ndarray:
        return self._power(np.ones(self._grid.size))

    def _power(self, values: np.ndarray) -> np.ndarray:
        volume = np.zeros(self._mask.shape, np.float32)
        volume[self._mask] = values
        spectrum = fft.rfftn(volume, self._shape)
        return spectrum.real**2 + spectrum.imag**2


@dataclass(frozen=True)
class _Fields:
    amplitude: np.ndarray  # of each frequency on the torus, for a variance of 1
    numbers: np.ndarray  # the outcome at each voxel of the mask's box; -1 outside the mask
    graph: Graph
    threshold: float


def simulate_cluster_sizes(
    grid: Grid, acf: Acf, p: float, connectivity: str, n: int, seed: int | np.random.SeedSequence, runner: Runner
) -> np.ndarray:
    """The largest cluster, in voxels, of each of `n` Gaussian fields cut at the two-sided `p`, each sign apart."""
    mask, graph = _cropped(grid.mask), connect(grid, connectivity)
    assert graph is not None
    numbers = np.where(mask, np.cumsum(mask).reshape(mask.shape) - 1, -1)
    fields = _Fields(_amplitude(acf, mask.shape, grid), numbers, graph, float(-special.ndtri(p / 2)))
    pairs, each = -(-n // 2), int(np.clip(_VOXELS_A_UNIT // fields.amplitude.size, 1, 128))
    root = seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(seed)
    units = [
        (np.random.SeedSequence(root.entropy, spawn_key=(*root.spawn_key, first)), min(each, pairs - first))
        for first in range(0, pairs, each)
    ]
    answers = runner.map("Simulating smooth noise", _largest_clusters, fields, units)
    return np.concatenate([answer["sizes"] for answer in answers])[:n]


def _amplitude(acf: Acf, box: tuple[int, ...], grid: Grid) -> np.ndarray:
    """Circulant embedding: on a torus that is large enough, the spectrum of the ACF is that of the field."""
    gap, half = (np.ceil(acf.radius(level) / grid.voxel_sizes) for level in (_ACROSS_THE_WRAP, _AT_THE_ANTIPODE))
    lengths = np.minimum(np.maximum(box + gap - 1, 2 * half), 2 * np.maximum(box, _LONGEST_LAG))
    torus = [1 if inner == 1 else fft.next_fast_len(int(n), real=True) for inner, n in zip(box, lengths, strict=True)]
    power = np.maximum(fft.fftn(acf(_distances([fft.fftfreq(n, 1 / n) for n in torus], grid))).real, 0)
    return np.sqrt(power / power.sum()).astype(np.float32)


def _largest_clusters(fields: _Fields, unit: tuple[np.random.SeedSequence, int]) -> Arrays:
    seed, pairs = unit
    rng, box = np.random.Generator(np.random.SFC64(seed)), fields.numbers.shape
    together = max(1, _VOXELS_AT_ONCE // fields.amplitude.size)
    sizes = []
    for first in range(0, pairs, together):
        count = min(together, pairs - first)
        field = rng.standard_normal((count, *fields.amplitude.shape, 2), np.float32).view(np.complex64)[..., 0]
        field *= fields.amplitude
        for axis, length in enumerate(box, 1):  # cropping after each axis spares the next ones the padding
            field = fft.fft(field, axis=axis, overwrite_x=True)[(slice(None),) * axis + (slice(length),)]
        # The real and the imaginary part are independent fields.
        values = np.ascontiguousarray(field).view(np.float32).ravel()
        beyond = np.flatnonzero(np.abs(values) > fields.threshold)
        pair, voxel, part = np.unravel_index(beyond, (count, fields.numbers.size, 2))
        outcome = fields.numbers.ravel()[voxel]
        inside = outcome >= 0
        signs = np.sign(values[beyond[inside]])
        sizes.append(largest_masses(fields.graph, 2 * count, (2 * pair + part)[inside], outcome[inside], signs))
    return {"sizes": np.concatenate(sizes).astype(np.int64)}


def _cropped(mask: np.ndarray) -> np.ndarray:
    return mask[tuple(slice(axis.min(), axis.max() + 1) for axis in np.nonzero(mask))]


def _distances(lags: list[np.ndarray], grid: Grid) -> np.ndarray:
    i, j, k = np.ix_(*lags)
    return np.sqrt(sum((x * i + y * j + z * k) ** 2 for x, y, z in grid.affine[:3, :3]))
