"""Options that say what a longitudinal study is: its outcomes, its visits and its model."""

import re
from typing import Literal

from nimiss.errors import InputError
from nimiss.options.base import Names, Numbers, Probability, Repeatable, Source, Sources, Text, section
from nimiss.options.connectomes import ConnectomeOptions


@section("Outcomes and visits")
class StudyOptions(ConnectomeOptions):
    outcomes: Names = ()
    """Outcome columns of TABLE or of the --data tables; globs such as "lh_*" work."""
    images: Text = None
    """A column of image paths, relative to TABLE."""
    data: Sources = ()
    """Tables or connectomes, joined on subject and visit; or a 4-D image or .npy in TABLE's row order."""
    mask: Source = None
    """An image whose non-zero values are analysed. Default: voxels observed in half the scans."""
    surface: Sources = ()
    """The mesh (left, then right) on which vertices have neighbours."""
    zeros: Literal["missing", "values"] | None = None
    """Whether an exact 0 in an image is lost coverage or a value. Default: missing, unless they look real."""
    bounds: Numbers = ()
    """LOW,HIGH: outcome values outside them count as missing."""
    subject: Text = None
    """The column of people. Default: the formula's grouping factor with the most levels."""
    visit: Text = None
    """The column of waves."""
    visits: Names = ()
    """The planned waves, in order. Default: all that occur."""
    exclude: Text = None
    """Rows that failed quality control, such as "mean_fd > 0.15"."""
    complete: Text = "all"
    """Who is a complete case: seen at "all" planned visits, at N or more, or "none" to skip that analysis."""
    min_gap: Text = None
    """COL=VALUE: visits count towards --complete N only if they lie VALUE apart in COL."""
    carry: Names = ()
    """Columns whose first value for a person holds at all their visits."""

    def check(self) -> None:
        super().check()
        if self.bounds and (len(self.bounds) != 2 or self.bounds[0] >= self.bounds[1]):
            raise InputError("--bounds takes LOW,HIGH with LOW below HIGH, such as 0,6.")
        if not re.fullmatch("all|none|[1-9][0-9]{0,3}", self.complete or ""):
            raise InputError(f"--complete takes all, none or a number of visits, not '{self.complete}'.")
        if self.visits or self.min_gap or self.complete not in ("all", "none"):
            self.require("visit", "the column of waves, to which --visits, --complete and --min-gap refer")


@section("Model")
class ModelOptions(StudyOptions):
    formula: Text = None
    """An lme4 formula, such as "~ age * group + (1 + age | id)"."""
    reference: Names = ()
    """COL=LEVEL: the reference level of a factor. Default: the first, as in R."""
    ml: bool = False
    """Fit by maximum likelihood instead of REML."""
    se: Literal["observed", "expected"] = "observed"
    """Standard errors from observed information, as dropout at random requires, or expected, as in lme4."""
    contrast: Repeatable = ()
    """NAME=EXPR: a sum of coefficients, such as "slope=age + age:groupB". Repeatable."""
    glt: Repeatable = ()
    """NAME=CODE: AFNI's gltCode, such as "pos=cond : 1*pos -1*neg"; & joins rows of an F test. Repeatable."""
    test: Names = ()
    """The coefficients, contrasts or terms under test."""
    alpha: Probability = 0.05
    """The level of significance."""

    def check(self) -> None:
        super().check()
        self.require("formula", 'an lme4 formula such as "~ age + (1 | id)"')
