"""A model as it is shared: with the names that tie it to new connectomes and tables, and nobody's data."""

import hashlib
import json
from dataclasses import dataclass

import numpy as np

from nimiss.cpm.inputs import Method
from nimiss.cpm.model import Model
from nimiss.cpm.targets import Component
from nimiss.parallel import Arrays

FORMAT_VERSION = 1
_NOT_ABOUT = ("model", "component")


@dataclass(frozen=True)
class SavedModel:
    model: Model
    component: Component
    method: Method
    target: str
    columns: list[str]  # of the target
    classes: list[str]
    covariates: list[str]
    levels: list[list[str]]  # for each covariate
    tasks: list[str]
    edge_count: int
    nodes: list[str]  # empty where the connectomes did not name them
    fisher_z: bool

    def to_arrays(self) -> Arrays:
        about = {name: value for name, value in vars(self).items() if name not in _NOT_ABOUT}
        arrays = self.model.to_arrays() | {f"target_{name}": array for name, array in vars(self.component).items()}
        arrays |= {"about": np.array(json.dumps(about)), "format_version": np.array(FORMAT_VERSION)}
        return arrays | {"checksum": np.array(checksum(arrays))}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "SavedModel":
        about = json.loads(str(arrays["about"]))
        component = Component(arrays["target_centre"], arrays["target_weights"])
        return cls(Model.from_arrays(arrays), component, **about | {"method": Method(*about["method"])})


def checksum(arrays: Arrays) -> str:
    digest = hashlib.sha256()
    for name in sorted(arrays.keys() - {"checksum"}):
        digest.update(f"{name} {arrays[name].dtype.str} {arrays[name].shape}".encode())
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
