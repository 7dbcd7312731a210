"""Prediction and mixed models for neuroimaging studies with missing data."""

from importlib import import_module
from typing import Any

from nimiss.version import __version__ as __version__

_HOMES = {
    "InputError": "errors",
    "Result": "workflows.result",
    "read_results": "workflows.result",
    "fit_lme": "workflows.lme",
    "run_sensitivity": "workflows.sensitivity",
    "describe_missing": "workflows.describe",
    "run_cpm": "workflows.cpm",
    "apply_cpm": "workflows.apply",
    "impute_table": "workflows.impute",
    "impute_connectomes": "workflows.impute",
    "simulate_dropout": "workflows.simulate_dropout",
    "simulate_connectomes": "workflows.simulate_prediction",
    "simulate_phenotypes": "workflows.simulate_prediction",
    "simulate_inclusion": "workflows.simulate_prediction",
    "CPMRegressor": "estimators",
    "CPMClassifier": "estimators",
    "ConnectomeImputer": "estimators",
    "PhenotypeImputer": "estimators",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nimiss' has no attribute {name!r}")
    return getattr(import_module(f"nimiss.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
