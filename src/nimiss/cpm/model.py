"""A model that was fitted on everyone, and predicts new people."""

from dataclasses import dataclass, fields

import numpy as np

from nimiss.cpm.confounds import Coding
from nimiss.cpm.features import Features, Filled
from nimiss.cpm.fitting import Fit
from nimiss.cpm.imputers import IMPUTERS, NEED_TRAINING_DATA
from nimiss.cpm.imputers.averages import grand_mean, in_every_task
from nimiss.cpm.linear import decide
from nimiss.cpm.panels import EdgePanel, Scans
from nimiss.cpm.problem import Problem
from nimiss.parallel import Arrays

_CELLS = 2**22  # of new people's scans at a time


@dataclass(frozen=True, eq=False)
class Model:
    kind: str  # ridge, svm or sum
    imputer: str
    select: str  # the rule that chose the edges
    penalty: float  # NaN unless ridge
    classes: int  # 0 for a number
    n_train: int
    task: np.ndarray  # features
    edge: np.ndarray  # features
    fill: np.ndarray  # features; what a gap becomes, unless the imputer knows better
    centre: np.ndarray  # features
    weights: np.ndarray  # features × outputs
    intercept: np.ndarray  # outputs
    # The covariates' fits. Without covariates they have no design columns.
    edge_coefficients: np.ndarray  # tasks × design columns × features; NaN where unknown
    y_coefficients: np.ndarray  # design columns
    coding: Coding | None = None
    training: np.ndarray | None = None  # people × features, only for the imputers that need it

    @classmethod
    def of(cls, fit: Fit, kind: str, shape: tuple[int, ...]) -> "Model":
        """`shape` is that of the connectomes."""
        features, problem = fit.filled.features, fit.filled.problem
        columns = 0 if problem.design is None else problem.design.shape[1]
        fill, centre = np.zeros((2, features.width), np.float32)
        coefficients = np.full((shape[1], columns, features.width), np.nan, np.float32)
        training = (
            np.empty((problem.n_train, features.width), np.float32) if fit.imputer in NEED_TRAINING_DATA else None
        )
        start = 0
        for block in features:
            span = slice(start, start := start + len(block.columns))
            fill[span] = block.offset
            centre[span] = block.offset + fit.filled.fill(block).mean(axis=0, dtype=float)
            if training is not None:
                training[:, span] = np.where(block.observed(), block.values + block.offset, np.nan)
            if columns and fit.imputer == "task-average":
                for task, other in enumerate(in_every_task(block)):
                    coefficients[task, :, span] = np.where(other.counts > 0, other.coefficients, np.nan)
            if columns:
                coefficients[block.panel.task, :, span] = block.coefficients
        if fit.imputer == "constant":
            fill[:] = grand_mean(features)
        return cls(
            kind=kind,
            imputer=fit.imputer,
            select=fit.rule,
            penalty=fit.linear.penalty,
            classes=problem.classes,
            n_train=problem.n_train,
            task=features.numbers() // shape[2],
            edge=features.numbers() % shape[2],
            fill=fill,
            centre=centre,
            weights=fit.linear.weights(),
            intercept=fit.linear.intercept,
            edge_coefficients=coefficients,
            y_coefficients=np.empty(0) if problem.y_coefficients is None else problem.y_coefficients[:, 0],
            coding=problem.coding,
            training=training,
        )

    def predict(
        self, edges: np.ndarray, present: np.ndarray | None = None, covariates: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each person's prediction, and their scores. With covariates a number is predicted less their fit."""
        present = np.ones(edges.shape[:2], bool) if present is None else present
        design = self.design(covariates, len(edges)).astype(np.float32)
        step = len(edges) if self.training is not None else _CELLS // (edges.shape[1] * len(self.edge) + 1)
        outputs = np.empty((len(edges), len(self.intercept)))
        for start in range(0, len(edges), max(step, 1)):
            rows = slice(start, start + max(step, 1))
            outputs[rows] = self._centred(edges[rows], present[rows], design[rows]) @ self.weights + self.intercept
        return decide(outputs, self.classes, self.kind)

    def design(self, covariates: np.ndarray | None, people: int) -> np.ndarray:
        return np.empty((people, 0)) if self.coding is None else self.coding.design(np.asarray(covariates))

    def _centred(self, edges: np.ndarray, present: np.ndarray, design: np.ndarray) -> np.ndarray:
        scans = np.where(present[..., None], edges[:, :, self.edge], np.nan).astype(np.float32)
        scans -= (design @ self.edge_coefficients).transpose(1, 0, 2)
        values = scans[:, self.task, np.arange(len(self.task))]
        if self.training is not None and self.edge.size:
            return self._filled_from_training(self.training, values)
        if self.imputer == "task-average":
            counts = (~np.isnan(scans)).sum(axis=1)
            values = np.where(np.isnan(values), np.nansum(scans, axis=1) / np.where(counts, counts, np.nan), values)
        return np.where(np.isnan(values), self.fill, values).astype(float) - self.centre

    def _filled_from_training(self, training: np.ndarray, values: np.ndarray) -> np.ndarray:
        everyone = np.concatenate([training, values])[:, None]
        panel = EdgePanel(Scans.of(everyone), 0)
        problem = Problem.without_target(len(everyone), len(training))
        features = Features(problem, [(panel, np.flatnonzero(self.task == task)) for task in np.unique(self.task)])
        return Filled(features, IMPUTERS[self.imputer](features)).whole()[len(training) :]

    def to_arrays(self) -> Arrays:
        coded = vars(self.coding) if self.coding else {}
        named = vars(self) | {f"coding_{name}": value for name, value in coded.items()}
        return {name: np.asarray(value) for name, value in named.items() if name != "coding" and value is not None}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Model":
        names = [field.name for field in fields(cls) if field.name in arrays]
        coded = [f"coding_{field.name}" for field in fields(Coding)]
        coding = Coding(*(arrays[name] for name in coded)) if coded[0] in arrays else None
        return cls(
            **{name: arrays[name] if arrays[name].ndim else arrays[name].item() for name in names}, coding=coding
        )
