"""Mixed models: L1 to L5 beside lmerTest and mixedlm-rs, and shapes that the solver was not tuned to."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

import nimiss
from benchmarks.images import brain_mask, save_scans
from benchmarks.timing import ONE_THREAD, Row, command_time, median_time, run_r
from nimiss.formula.model import build_model
from nimiss.formula.parse import parse_formula
from nimiss.lme.fit import MixedModel
from nimiss.lme.solver.lanes import WIDTH
from nimiss.parallel import allocated_cores

L1 = "~ age*group + (1 + age | id)"
WIDE = "~ age*group + " + " + ".join(f"c{index}" for index in range(16))
LMERTEST = """
suppressMessages(library(lmerTest))
d <- read.csv("table.csv"); Y <- as.matrix(read.csv("y.csv"))
control <- lmerControl(check.nobs.vs.nRE = "ignore")
one <- function(j) {{
  d$y <- Y[, j]
  fit <- suppressMessages(suppressWarnings(lmer(y {formula}, d, control = control)))
  c(REMLcrit(fit), coef(summary(fit))["age", 1:3])
}}
invisible(one(1))
all <- function() out <<- parallel::mclapply(seq_len(ncol(Y)), one, mc.cores = {cores})
times <- replicate(3, system.time(all())[[3]])
write.csv(do.call(rbind, out), "out.csv", row.names = FALSE)
cat(median(times))
"""


def cohort(people, waves=3, rows_a_visit=1, seed=0):
    """Uneven ages, and 15% of those left dropping out after each of the first two waves."""
    rng = np.random.default_rng(seed)
    stay = np.minimum(rng.geometric(0.3 / (waves - 1), people), waves)
    person = np.repeat(np.arange(people), stay * rows_a_visit)
    position = np.arange(len(person)) - np.searchsorted(person, person)
    wave = position // rows_a_visit
    family = np.sort(rng.integers(0, people * 2, people))
    age = rng.uniform(-2, 0, (people, 1)) + 2 * np.arange(waves) + rng.normal(0, 0.3, (people, waves))
    columns = {"id": person, "wave": wave, "age": age[person, wave], "group": rng.permutation(people)[person] % 2}
    columns |= {"family": family[person], "site": family[person] % 21, "condition": position % rows_a_visit}
    covariates = {f"c{index}": rng.normal(size=people)[person] for index in range(12)}
    covariates |= {f"c{index}": rng.normal(size=len(person)) for index in range(12, 16)}
    return pd.DataFrame(columns | covariates)


def outcomes(table, count, gaps=0.0, seed=0):
    rng = np.random.default_rng(seed)

    def effect(column):
        codes = pd.factorize(table[column])[0]
        return rng.standard_normal((codes.max() + 1, count), np.float32)[codes]

    age = table.age.to_numpy(np.float32)[:, None]
    y = 5 - 0.3 * age + effect("id") + 0.3 * age * effect("id") + 0.4 * effect("family") + 0.2 * effect("site")
    y += rng.standard_normal(y.shape, np.float32)
    if gaps:
        y[rng.random(y.shape, np.float32) < gaps] = np.nan
    return y


def lmertest(table, y, formula):
    """Seconds an outcome on every core, and how its answers agree with ours."""
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(f"{folder}/table.csv", index=False)
        pd.DataFrame(y.astype(float)).to_csv(f"{folder}/y.csv", index=False)
        seconds = float(run_r(LMERTEST.format(formula=formula, cores=allocated_cores()), folder))
        return seconds / y.shape[1], agreement(table, y, formula, *pd.read_csv(f"{folder}/out.csv").to_numpy().T)


def agreement(table, y, formula, deviance, estimate, se, df=None):
    ours = nimiss.fit_lme(table, formula=formula, data=y, se="expected")
    excess = ours.fits.deviance.to_numpy() - deviance
    same = np.abs(excess) < 1e-5
    age = ours.fixed[ours.fixed.term == "age"][same]
    text = f"deviance at most {max(excess.max(), 0):.0e} above; estimates within "
    text += f"{np.max(np.abs(age.estimate - estimate[same]) / age.se):.0e} SE, "
    text += f"SE {np.max(np.abs(age.se / se[same] - 1)):.2%}"
    return text + ("" if df is None else f", df {np.max(np.abs(age.df / df[same] - 1)):.2%}")


def mixedlm_rs(table, y, formula):
    """One process a core, each fitting the whole sample."""
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(f"{folder}/table.csv", index=False)
        np.save(f"{folder}/y.npy", y)
        python = os.environ.get("NIMISS_MIXEDLM_PYTHON", sys.executable)
        command = [python, str(Path(__file__).with_name("peer_mixedlm.py")), folder, formula]
        start = partial(subprocess.Popen, stdout=subprocess.PIPE, env=ONE_THREAD)
        running = [start([*command, str(core)]) for core in range(allocated_cores())]
        rate = sum(y.shape[1] / float(process.communicate()[0]) for process in running)
        return 1 / rate, agreement(table, y, formula, *np.load(f"{folder}/out0.npy").T)


def fits(name, work, formula, count, sample=0, gaps=0.0, peer=lmertest, options=None, **shape):
    table = cohort(**shape)
    y = outcomes(table, count, gaps)
    seconds, _ = median_time(lambda: nimiss.fit_lme(table, formula=formula, data=y, **options or {}).fixed)
    if not sample:
        return Row(name, work, "", seconds, None)
    each, agreed = peer(table, y[:, :sample], formula)
    peer_name = "lmerTest" if peer is lmertest else "mixedlm-rs"
    return Row(
        name, work, peer_name, seconds, each * count, agreed, kernel_flops=count * flops(table, formula, y[:, :50])
    )


def flops(table, formula, y):
    """Of an average outcome's matrix products: W'Σ⁻¹W, WE' and Z'e, and Dₖ, at each evaluation with all of X."""
    model = MixedModel(build_model(parse_formula(formula), table.astype(float), "id", {}).design)
    structure = (model._condensed if model._condensed and not np.isnan(y).any() else model).layout.structure
    rank, size, first, end, _, first_entry, end_entry = structure.shapes.T
    used = len(model.design.names) + structure.shared + 1
    wide = used + structure.shared
    each = 2 * rank * used**2 + 2 * rank * size * wide + (end_entry - first_entry) * wide**2
    return (model.fit(y).optima.counts[:, 3].mean() - (2 if used > 9 else 1)) * np.sum(each * (end - first) * WIDTH)


def whole_brain(name, work, scans, ending, compared=True):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        save_scans(folder, scans, ending)
        inputs = [folder / "scans.tsv", "--images", "file", "--mask", folder / "mask.nii.gz"]
        seconds, peak = command_time("lme", *inputs, "--formula", L1, "--test", "age:group")
        if not compared:
            return Row(name, work, "", seconds, None, peak_gib=peak)
        table, mask = pd.read_csv(folder / "scans.tsv", sep="\t"), brain_mask()
        sample = np.array([np.asarray(nib.load(folder / file).dataobj)[mask][::700] for file in table.file])
    each, agreed = lmertest(table, np.where(sample == 0, np.nan, sample), L1)
    return Row(name, work, "lmerTest's fits alone", seconds, each * mask.sum(), agreed, peak)


def table_command(name, work, count, *options):
    table = cohort(200)
    values = pd.DataFrame(outcomes(table, count)).add_prefix("y")
    with tempfile.TemporaryDirectory() as folder:
        pd.concat([table, values], axis=1).to_csv(f"{folder}/table.csv", index=False, float_format="%.5g")
        seconds, peak = command_time("lme", f"{folder}/table.csv", "--formula", L1, "--outcomes", "y*", *options)
    return Row(name, work, "", seconds, None, peak_gib=peak)


def many_outcomes(name, work, side):
    table = cohort(70)
    volumes = outcomes(table, side**3).T.reshape(side, side, side, -1)
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(f"{folder}/table.csv", index=False)
        nib.Nifti1Image(volumes, np.eye(4)).to_filename(f"{folder}/y.nii")
        options = ["--data", f"{folder}/y.nii", "--formula", "~ age*group + (1 | id)", "--visit", "wave"]
        seconds, peak = command_time("lme", f"{folder}/table.csv", *options, repeats=1)
    return Row(name, work, "", seconds, None, peak_gib=peak)


def scaling(name, work, peer, first, second):
    times = [fits(name, work, **{"formula": L1, **arguments}).seconds for arguments in (first, second)]
    return Row(name, work, peer, *times)


_L1 = {"formula": L1, "count": 20_000, "people": 200}
_SLOPE, _CROSSED = f"{WIDE} + (1 + age | id)", f"{WIDE} + (1 | family) + (1 | id) + (1 | site)"
_CASES = [
    partial(fits, "L1", "200 people, random slope, 20,000 outcomes", sample=300, **_L1),
    partial(fits, "L1-rs", "the same", sample=500, peer=mixedlm_rs, **_L1),
    partial(fits, "L2", "10,000 people, 20 columns, random slope, 2,000 outcomes", _SLOPE, 2000, 4, people=10_000),
    partial(fits, "L3", "the same with family, person and site", _CROSSED, 2000, 2, people=10_000),
    partial(fits, "L4", "L1 with 10% of values missing", sample=300, gaps=0.1, **_L1),
    partial(whole_brain, "L5", "the command: 500 NIfTI files, 200,000 voxels, 1,000 flips, report", 500, ".nii"),
    partial(
        fits,
        "lme-three",
        "three random effects, 6 visits, 5,000 outcomes",
        "~ age*group + (1 + age + c12 | id)",
        5000,
        20,
        people=200,
        waves=6,
    ),
    partial(
        fits,
        "lme-12-rows",
        "12 rows a visit, 15 columns, 5,000 outcomes",
        "~ age*group + factor(condition) + (1 + age | id)",
        5000,
        10,
        people=200,
        rows_a_visit=12,
    ),
    partial(fits, "lme-30-visits", "30 visits, 5,000 outcomes", L1, 5000, 10, people=200, waves=30),
    partial(fits, "lme-L3-gaps", "L3 with 2% of values missing, 200 outcomes", _CROSSED, 200, 2, 0.02, people=10_000),
    partial(
        fits,
        "lme-twins",
        "1,000 people in families, 5% missing, 5,000 outcomes",
        "~ age*group + (1 | family/id)",
        5000,
        10,
        0.05,
        people=1000,
    ),
    partial(many_outcomes, "lme-million", "the command: 70 people, 1,000,000 voxels, both analyses, report", 100),
    partial(whole_brain, "lme-gzip", "L5 with 2,000 gzipped images", 2000, ".nii.gz", False),
    partial(
        table_command,
        "lme-small",
        "the command: 68 outcomes, both analyses, no report",
        68,
        "--visit",
        "wave",
        "--no-report",
    ),
    partial(table_command, "lme-report", "the same with the report", 68, "--visit", "wave"),
    partial(
        table_command,
        "lme-wide",
        "the command: 20,000 columns of text, both analyses, report",
        20_000,
        "--visit",
        "wave",
    ),
    partial(
        scaling,
        "lme-cores",
        "L1 with 100,000 outcomes",
        "one core",
        _L1 | {"count": 100_000},
        _L1 | {"count": 100_000, "options": {"jobs": 1}},
    ),
    partial(scaling, "lme-outcomes", "L1", "ten times the outcomes", _L1, _L1 | {"count": 200_000}),
    partial(
        scaling,
        "lme-people",
        "1,000 people, 5,000 outcomes",
        "ten times the people",
        {"people": 1000, "count": 5000},
        {"people": 10_000, "count": 5000},
    ),
]
CASES = {case.args[0]: case for case in _CASES}
