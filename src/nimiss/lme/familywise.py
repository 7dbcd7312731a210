"""Family-wise p-values for outcomes and for clusters."""

from dataclasses import replace

import numpy as np

from nimiss.data.outcomes import Chunk, Outcomes
from nimiss.data.space import Grid
from nimiss.lme import gls
from nimiss.lme.analysis import Plan, gather
from nimiss.lme.fit import chunk_size
from nimiss.lme.flips import Flips, FlipTest, draw_signs, flip_chunk
from nimiss.lme.inference import z_of_p
from nimiss.lme.summary import FamilyWise, TTest
from nimiss.parallel import Arrays, Runner
from nimiss.spatial.clusters import Graph, find_clusters, largest_masses

_VALUES_KEPT = 8_000_000  # beyond the cluster threshold, at a time; more flips than that allows take another pass
_TIE = 1 - 1e-5  # flips are summed in single precision, and one that only reverses the data must still count
_RESIDUAL_VOLUMES = 100


def by_sign_flips(
    test: FlipTest | None,
    outcomes: Outcomes,
    estimable: np.ndarray,
    roots: np.ndarray,
    graph: Graph | None,
    *,
    count: int,
    cluster_p: float,
    alpha: float,
    seed: np.random.SeedSequence,
    runner: Runner,
    label: str,
) -> FamilyWise:
    """The largest |T| decides for outcomes, and the largest mass for clusters."""
    if test is None:
        nothing = np.full(len(estimable), np.nan)
        found = FamilyWise(nothing, nothing, 0, np.nan, ())
        return _with_clusters(found, graph, nothing, np.inf, np.zeros(count), "mass", alpha) if graph else found
    threshold = test.threshold(cluster_p) if graph else np.inf
    chunks = outcomes.chunks(chunk_size(test.null.design))
    units = [(chunk, estimable[chunk.start : chunk.stop], roots[chunk.start : chunk.stop]) for chunk in chunks]
    passes = min(count, int(count * len(estimable) * cluster_p) // _VALUES_KEPT + 1) if graph else 1
    largest, masses = [], []
    for signs in np.array_split(draw_signs(test, count, seed), passes):
        parts, most = [], np.zeros(len(signs))
        for arrays in runner.map(label, flip_chunk, Flips(test, signs, threshold), units):
            np.maximum(most, arrays["largest"], out=most)
            parts.append([arrays[name] for name in ("statistic", "effective_blocks", "flip", "outcome", "value")])
        statistic, effective, *beyond = (np.concatenate(part) for part in zip(*parts, strict=True))
        largest.append(most)
        if graph:
            masses.append(largest_masses(graph, len(signs), *beyond))
    effective = effective[~np.isnan(effective)]
    found = FamilyWise(
        statistic,
        _share_reaching(np.concatenate(largest), np.abs(statistic)),
        test.n_blocks,
        float(np.median(effective)) if len(effective) else np.nan,
        test.in_fixed,
    )
    return _with_clusters(found, graph, statistic, threshold, np.concatenate(masses), "mass", alpha) if graph else found


def residual_smoothness(plan: Plan, outcomes: Outcomes, runner: Runner) -> tuple[float, float, float, float]:
    """a, b and c of the residuals' autocorrelation, and its FWHM."""
    from nimiss.spatial.smoothness import Autocorrelation

    assert isinstance(outcomes.space, Grid)
    chunks = outcomes.chunks(chunk_size(plan.model.design))
    autocorrelation = Autocorrelation(outcomes.space)
    autocorrelation.add(gather(runner.map("Measuring smoothness", _residuals, plan, chunks), chunks)["residuals"])
    acf = autocorrelation.fit()
    return acf.a, acf.b, acf.c, acf.fwhm


def with_acf_clusters(
    found: FamilyWise, test: TTest, graph: Graph, sizes: np.ndarray, cluster_p: float, alpha: float
) -> FamilyWise:
    """Clusters of the model's own p, judged by the largest `sizes` in fields as smooth as the residuals."""
    threshold = float(z_of_p(np.array(cluster_p)))
    return _with_clusters(found, graph, z_of_p(test.p, test.estimate), threshold, sizes, "size", alpha)


def _with_clusters(
    found: FamilyWise,
    graph: Graph,
    statistic: np.ndarray,
    threshold: float,
    null: np.ndarray,
    measure: str,
    alpha: float,
) -> FamilyWise:
    clusters = find_clusters(graph, statistic, threshold)
    allowed = int(alpha * (len(null) + 1) + 1e-9) - 1  # null maps that may reach a significant cluster
    return replace(
        found,
        clusters=clusters,
        cluster_p=_share_reaching(null, getattr(clusters, measure)),
        cluster_statistic=statistic,
        cluster_threshold=float(np.sort(null)[-1 - allowed]) if allowed >= 0 else np.inf,
    )


def _share_reaching(null: np.ndarray, values: np.ndarray) -> np.ndarray:
    reaching = len(null) - np.searchsorted(np.sort(null), values * _TIE)
    return np.where(np.isnan(values), np.nan, (1 + reaching) / (1 + len(null)))


def _residuals(plan: Plan, chunk: Chunk) -> Arrays:
    y = chunk.load()
    residuals = gls.residuals(plan.model, plan.model.fit(y, reml=plan.reml), y)
    with np.errstate(invalid="ignore"):
        residuals /= np.sqrt(np.nansum(residuals**2, axis=0) / (~np.isnan(residuals)).sum(axis=0))
    return {"residuals": residuals[:: -(-len(y) // _RESIDUAL_VOLUMES)].astype(np.float32)}
