"""Slices and views of surfaces, as pictures that say which outcome each pixel shows.

Any map is then one look-up away, and a figure is one image on one axes, which draws in a tenth of the time of
a panel for each slice.
"""

from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

import nibabel as nib
import numpy as np

from nimiss.compiled import kernel
from nimiss.data.space import Cifti, Grid, Mesh, Surface

BACKGROUND, UNANALYSED = -2, -1  # pixels that show no outcome
_SLICE_PIXELS, _SURFACE_PIXELS = 170, 380  # across the longest side
_CUTS = {2: 6, 1: 6, 0: 5}  # axial, coronal, sagittal
_SIDES = (("from the left", [1, 2, 0], [-1, 1, -1]), ("from the right", [1, 2, 0], [1, 1, 1]))
_ABOVE = ("from above", [1, 0, 2], [1, -1, 1])
_TEMPLATE = "datasets/data/mni_icbm152_t1_tal_nlin_sym_09a_converted.nii.gz"
_ALIGNED, _MNI = 2, 4


@dataclass(frozen=True)
class View:
    outcome: np.ndarray  # height × width
    shade: np.ndarray  # from 0, black, to 1
    title: str


def views_of(space: Grid | Mesh | Cifti, marked: np.ndarray | None) -> list[list[View]]:
    """Rows of views. Slices pass through as many `marked` outcomes as they can."""
    if isinstance(space, Grid):
        return _slices(space, np.arange(space.size), marked, _CUTS)
    numbers = np.append(space.unmask(np.arange(space.size), UNANALYSED), UNANALYSED)
    rows = []
    for surface, places in space.sheets():
        outcomes = np.append(numbers[places], BACKGROUND)
        rows.append([View(outcomes[view.outcome], view.shade, view.title) for view in _surface_views(surface)])
    if isinstance(space, Cifti) and (volume := space.volume()) is not None and (inside := numbers[volume] >= 0).any():
        rows += _slices(Grid(inside, space.axis.affine, template=_MNI), numbers[volume][inside], marked, {2: 7})
    return rows


def _slices(grid: Grid, outcomes: np.ndarray, marked: np.ndarray | None, cuts: dict[int, int]) -> list[list[View]]:
    """In the grid's own planes, turned so that right, front and top lie along the axes."""
    turn = nib.io_orientation(grid.affine)
    numbers = nib.apply_orientation(grid.unmask(outcomes.astype(np.int32), BACKGROUND), turn)
    affine = grid.affine @ nib.orientations.inv_ornt_aff(turn, grid.mask.shape)
    anatomy = _template() if lies_on_template(grid) else None
    filled = [np.flatnonzero((numbers >= 0).any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    low, high = np.array([[along[0] - 0.5, along[-1] + 0.5] for along in filled]).T
    if anatomy:  # show the whole brain around a small mask
        corners = nib.affines.apply_affine(np.linalg.inv(affine), [[-74, -108, -72], [74, 75, 84]])
        low, high = np.minimum(low, corners.min(axis=0)), np.maximum(high, corners.max(axis=0))
    sizes = nib.affines.voxel_sizes(affine)
    steps = ((high - low) * sizes).max() / _SLICE_PIXELS / sizes
    pixels = [np.arange(start + step / 2, stop, step) for start, stop, step in zip(low, high, steps, strict=True)]
    hits = None if marked is None else np.append(marked, [False, False])[numbers]
    padded = np.pad(numbers, 1, constant_values=BACKGROUND)

    def view(axis: int, cut: int) -> View:
        along = [np.array([cut]) if other == axis else pixels[other] for other in range(3)]
        outcome = _nearest(padded, [at + 1 for at in np.ix_(*along)]).squeeze(axis)
        points = [sum(row[i] * at for i, at in enumerate(np.ix_(*along))) + row[3] for row in affine[:3]]
        shade = np.where(outcome >= 0, 0.95, 1)
        if anatomy:
            voxels = [(points[i] - anatomy[1][i, 3]) / anatomy[1][i, i] for i in range(3)]
            bright = _nearest(anatomy[0], voxels).squeeze(axis) / 255
            shade = np.where(bright > 0, 0.42 + 0.6 * bright, shade).clip(0, 1)
        return View(outcome.T[::-1], shade.T[::-1], f"{'xyz'[axis]} = {round(points[axis].mean())}")

    shown = [axis for axis in cuts if len(filled[axis]) == 1][:1] or cuts
    return [[view(axis, cut) for cut in _cuts(filled[axis], cuts[axis], hits, axis)] for axis in shown]


def _cuts(filled: np.ndarray, count: int, hits: np.ndarray | None, axis: int) -> list[int]:
    """The slices with the most hits, kept apart; then slices in the widest gaps."""
    found = np.zeros(len(filled)) if hits is None else np.moveaxis(hits, axis, 0)[filled].sum(axis=(1, 2))
    apart = np.minimum(np.arange(len(filled)), np.arange(len(filled))[::-1]) / 2 + 0.5
    cuts = []
    for _ in range(min(count, len(filled))):
        best = int(np.argmax(found if found.any() else apart))
        cuts.append(int(filled[best]))
        distance = np.abs(np.arange(len(filled)) - best)
        found[distance <= len(filled) / (1.5 * count)] = 0
        apart = np.minimum(apart, distance)
    return sorted(cuts)


def _nearest(volume: np.ndarray, at: list[np.ndarray]) -> np.ndarray:
    return volume[tuple(np.rint(x).astype(int).clip(0, n - 1) for x, n in zip(at, volume.shape, strict=True))]


@lru_cache(2)
def lies_on_template(grid: Grid) -> bool:
    """Headers claim MNI space too readily, so the mask must also lie in that brain; or fill it, if they do not."""
    volume = grid.size * grid.voxel_sizes.prod()
    if not (grid.template == _MNI or (grid.template == _ALIGNED and volume > 1e6)) or not (anatomy := _template()):
        return False
    voxels = nib.affines.apply_affine(np.linalg.inv(anatomy[1]), grid.positions()[:: 1 + grid.size // 5000])
    return bool(np.mean(_nearest(anatomy[0], list(voxels.T)) > 0) > (0.7 if grid.template == _MNI else 0.85))


@cache
def _template() -> tuple[np.ndarray, np.ndarray] | None:
    """nilearn's MNI152 brain, without the second that importing nilearn takes."""
    package = find_spec("nilearn")
    path = Path(package.origin).parent / _TEMPLATE if package and package.origin else None
    if not path or not path.is_file():
        return None
    image = nib.Nifti1Image.from_filename(path)
    return np.asarray(image.dataobj), np.asarray(image.affine)


@lru_cache(2)
def _surface_views(surface: Surface) -> list[View]:
    """These views name vertices, with -1 for none."""
    corners = surface.coordinates[surface.faces]
    facets = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    count = len(surface.coordinates)
    normals = np.column_stack([np.bincount(surface.faces.ravel(), part.repeat(3), count) for part in facets.T])
    normals = normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30)
    extent = np.ptp(surface.coordinates, axis=0)
    scale = (_SURFACE_PIXELS - 1) / (extent.max() or 1)
    views = []
    for title, axes, signs in (*_SIDES, _ABOVE) if extent[1] else (("from behind", [0, 2, 1], [1, 1, -1]),):
        points = surface.coordinates[:, axes] * signs * scale
        points -= points.min(axis=0)
        width, height = points.max(axis=0)[:2].astype(int) + 1
        if min(width, height) > 1:  # a flat map has one side
            vertex, shade = np.full((height, width), -1), np.ones((height, width))
            light = 0.45 + 0.52 * np.abs(normals[:, axes[2]])
            _rasterise(np.ascontiguousarray(points), surface.faces, light, vertex, shade, np.full(shade.shape, -1.0))
            views.append(View(vertex[::-1], shade[::-1], title))
    return views


@kernel
def _rasterise(
    points: np.ndarray, faces: np.ndarray, light: np.ndarray, vertex: np.ndarray, shade: np.ndarray, depth: np.ndarray
) -> None:
    """A z-buffer. Points are (column, row, nearness); u, v and w are a pixel's barycentric weights."""
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        ax, ay, bx, by, cx, cy = points[a, 0], points[a, 1], points[b, 0], points[b, 1], points[c, 0], points[c, 1]
        area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay)
        for y in range(int(min(ay, by, cy)), int(max(ay, by, cy)) + 1):
            for x in range(int(min(ax, bx, cx)), int(max(ax, bx, cx)) + 1):
                v = ((x - ax) * (cy - ay) - (cx - ax) * (y - ay)) / area
                w = ((bx - ax) * (y - ay) - (x - ax) * (by - ay)) / area
                u = 1 - v - w
                nearness = u * points[a, 2] + v * points[b, 2] + w * points[c, 2]
                if u > -1e-9 and v > -1e-9 and w > -1e-9 and nearness > depth[y, x]:
                    depth[y, x] = nearness
                    vertex[y, x] = a if u >= max(v, w) else b if v >= w else c
                    shade[y, x] = u * light[a] + v * light[b] + w * light[c]
