"""Family-wise false positives and power of `lme --test` under MAR dropout.

python -m benchmarks.null_studies [STUDIES]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import ndimage, special

import nimiss

DESIGNS = (((30, 30), 0), ((8, 52), 0), ((15, 15), 6))
WAVES = 3
TERM = "age:group"


def one_study(groups, covariates, side, effect, seed):
    """A cube of 3 mm voxels, smooth to 8.5 mm, with random intercepts and slopes at each."""
    rng = np.random.default_rng([seed, *groups])
    people = sum(groups)

    def fields(*shape):
        noise = rng.standard_normal((*shape, side, side, side), np.float32)
        smooth = ndimage.gaussian_filter(noise, 1.2, mode="wrap", axes=(-3, -2, -1))
        return smooth / smooth.std()

    group = np.repeat([0.0, 1.0], groups)
    age = np.arange(WAVES) + rng.normal(0, 0.3, (people, WAVES))
    planted = np.zeros((side,) * 3)
    planted[1:5, 1:5, 1:5] = effect
    slopes = 0.5 * fields(people, 1) + group[:, None, None, None, None] * planted
    y = 10 + fields(people, 1) + age[:, :, None, None, None] * slopes + fields(people, WAVES)
    # Leaving depends on the group and on the last scan's mean, so a quarter leave after each wave.
    means = y.mean(axis=(2, 3, 4))
    leaves = rng.random((people, WAVES)) < special.expit(
        -1.5 + 0.5 * group[:, None] + (means - means.mean(0)) / means.std(0)
    )
    seen = np.cumsum(leaves, axis=1) - leaves == 0
    person = np.nonzero(seen)[0]
    table = pd.DataFrame({"id": person, "age": age[seen], "group": group[person]})
    for index in range(covariates):
        table[f"c{index}"] = rng.normal(size=people)[person]
    image = nib.Nifti1Image(np.moveaxis(y[seen], 0, -1).astype(np.float32), np.diag([3.0, 3, 3, 1]))
    formula = "~ age * group + " + "".join(f"c{index} + " for index in range(covariates)) + "(1 + age | id)"
    return table, image, formula


def findings(groups, covariates, side, flips, effect, method, seed):
    """Whether any voxel, and any cluster, is significant; with an effect, any that touches it."""
    table, image, formula = one_study(groups, covariates, side, effect, seed)
    options = {"test": TERM, "permutations": flips, "cluster_method": method, "seed": seed, "jobs": 1}
    result = nimiss.fit_lme(table, formula=formula, data=image, **options).findings
    tested = result.details.analyses["available"].family_wise[TERM]
    counts = np.all(np.abs(result.space.positions() / 3 - 2.5) < 2, axis=1) if effect else slice(None)
    return (tested.p[counts] <= 0.05).any(), tested.significant_clusters(0.05)[counts].any()


def false_positive_rates(groups, covariates, studies, side=12, flips=999, effect=0.0, method="flip", apply=map):
    found = apply(partial(findings, groups, covariates, side, flips, effect, method), range(studies))
    return dict(zip(("outcomes", "clusters"), np.mean(list(found), axis=0), strict=True))


def main(studies):
    print("| Groups | Covariates | Effect | Voxels, flips | Clusters, flips | Clusters, acf |\n" + "|---" * 6 + "|")
    with ProcessPoolExecutor() as pool:
        for effect, count in ((0, studies), (1.5, studies // 10)):
            for groups, covariates in DESIGNS:
                rates = partial(false_positive_rates, groups, covariates, count, effect=effect, apply=pool.map)
                flips, acf = rates(), rates(method="acf", flips=199)
                shares = " | ".join(f"{share:.1%}" for share in (flips["outcomes"], flips["clusters"], acf["clusters"]))
                print(f"| {groups[0]} and {groups[1]} | {covariates} | {effect} | {shares} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
