from typing import Annotated

from nimiss.errors import InputError
from nimiss.options.base import Names, Numbers, Repeatable, choices, section
from nimiss.options.study import ModelOptions

METHOD_NAMES = ("tipping", "pattern-mixture", "selection", "shared-parameter")
MOST_SETTINGS = 200
LARGEST_PSI = 10


@section("Sensitivity")
class SensitivityOptions(ModelOptions):
    method: Annotated[Names, choices(*METHOD_NAMES)] = ("tipping",)
    """tipping, pattern-mixture, selection, shared-parameter, or all."""
    delta: Numbers = ()
    """For tipping: shifts to tabulate, in the outcome's units. Default: ±0.5 and ±1 SD."""
    shift: Repeatable = ()
    """For tipping: whose unseen values move, such as "arm == 'drug'". Repeatable. Default: all, and each group."""
    psi: Numbers = ()
    """For selection: fix the log odds of leaving per SD of the unseen value at each of these. Default: estimate it."""

    def check(self) -> None:
        super().check()
        self.require("visit", "the column of waves, to tell who dropped out")
        self.require("visits", "the planned waves in order, such as 1,2,3, since who dropped out depends on the plan")
        self.require("method", "one or more of " + ", ".join(METHOD_NAMES))
        if len(self.visits) < 2:
            raise InputError("--visits names one visit, and dropout needs at least two. List all that were planned.")
        for name, method in (("delta", "tipping"), ("shift", "tipping"), ("psi", "selection")):
            if getattr(self, name) and method not in self.method:
                raise InputError(f"--{name} belongs to the method {method}. Add that to --method, or drop --{name}.")
            if len(getattr(self, name)) > MOST_SETTINGS:
                raise InputError(f"--{name} takes at most {MOST_SETTINGS} values.")
        if any(abs(psi) > LARGEST_PSI for psi in self.psi):
            raise InputError(f"--psi is a log odds ratio per SD, from -{LARGEST_PSI} to {LARGEST_PSI}. Try -1,0,1.")
