"""scikit-learn estimators over the engines of `nimiss cpm` and `nimiss impute`.

Connectomes are people × tasks × edges, or people × features with the edges of `tasks` tasks side by side.
NaN marks what is missing. Each row that is predicted or transformed is filled from itself and the training rows alone.
"""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, OneToOneFeatureMixin, RegressorMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from nimiss.cpm.imputers import fill_connectomes
from nimiss.cpm.inputs import Columns, Settings, Target
from nimiss.cpm.validation import fit_model
from nimiss.data.connectomes import Connectomes
from nimiss.errors import InputError, counted, suggestion
from nimiss.impute.phenotypes import IMPUTERS, impute
from nimiss.options.cpm import CONNECTOME_IMPUTERS, PredictionOptions
from nimiss.options.impute import ImputeOptions
from nimiss.parallel import one_blas_thread


class _TakesGaps(BaseEstimator):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class _TakesConnectomes(_TakesGaps):
    tasks: int | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def _edges(self, X: Any, reset: bool, least: int = 1) -> np.ndarray:
        """People × tasks × edges."""
        tasks = self.tasks if reset else self.n_tasks_
        if getattr(X, "ndim", None) == 3:
            if tasks not in (None, X.shape[1]):
                raise InputError(f"X has {counted(X.shape[1], 'task')}, not {tasks}. Give a missing task as NaN.")
            if X.shape[1] == X.shape[2] and np.allclose(X[:1], X[:1].swapaxes(1, 2), atol=1e-4, equal_nan=True):
                raise InputError("X holds square matrices. Give their edges: X[:, *np.triu_indices(X.shape[1], 1)].")
            tasks, X = X.shape[1], X.reshape(len(X), -1)
        X = validate_data(
            self, X, reset=reset, dtype=np.float32, order="C", ensure_all_finite="allow-nan", ensure_min_samples=least
        )
        tasks = 1 if tasks is None else tasks
        if tasks < 1 or X.shape[1] % tasks:
            raise InputError(f"The {X.shape[1]:,} columns of X do not divide into tasks={tasks} equal parts.")
        if reset:
            self.n_tasks_: int = tasks
        return X.reshape(len(X), tasks, -1)


class _CPM(_TakesConnectomes):
    def __init__(
        self,
        imputer: str = "task-average",
        *,
        select: float | str = 0.01,
        model: str | None = None,
        penalty: float | None = None,
        tuning: str = "nested",
        tasks: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.imputer = imputer
        self.select = select
        self.model = model
        self.penalty = penalty
        self.tuning = tuning
        self.tasks = tasks
        self.random_state = random_state

    def _fit(self, edges: np.ndarray, target: Target, groups: Any) -> Self:
        check_consistent_length(edges, target.columns.values, groups)
        _check_name("imputer", self.imputer, CONNECTOME_IMPUTERS)
        shared = {name: getattr(self, name) for name in ("model", "penalty", "tuning")}
        checked = PredictionOptions(table="X", target=("y",), select=(str(self.select),), **shared)
        settings = Settings(
            imputers=(self.imputer,), baselines=(), select=checked.select, seed=_seed(self.random_state), **shared
        )
        connectomes = Connectomes(edges, _present(edges), None, tuple(map(str, range(self.n_tasks_))))
        codes = None if groups is None else np.unique(groups, return_inverse=True)[1]
        with one_blas_thread():
            self.model_ = fit_model(connectomes, target, settings, groups=codes)
        self.penalty_ = self.model_.penalty
        self.intercept_ = self.model_.intercept - self.model_.centre @ self.model_.weights
        features = self.model_.task * edges.shape[2] + self.model_.edge
        self.support_ = np.isin(np.arange(self.n_features_in_), features)
        self.coef_ = np.zeros((self.model_.weights.shape[1], self.n_features_in_))
        self.coef_[:, features] = self.model_.weights.T
        return self

    def _predict(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self)
        edges = self._edges(X, reset=False)
        with one_blas_thread():
            return self.model_.predict(edges, _present(edges))


class CPMRegressor(RegressorMixin, _CPM):
    """Edge selection, imputation and ridge (or `model="sum"`), as in one fold of `nimiss cpm`.

    The parameters are that command's options. A fitted one has `support_`, `coef_`, `intercept_` and `penalty_`.
    """

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """`groups`, such as families, stay whole in the inner folds that tune the penalty."""
        if self.model == "svm":
            raise InputError("model='svm' is for classes. Use CPMClassifier, or 'ridge' or 'sum' for a number.")
        edges = self._edges(X, reset=True, least=2)
        y = check_array(_one_column(y), ensure_2d=False, dtype=float, input_name="y")
        self._fit(edges, Target("y", Columns.numbers(y)), groups)
        self.coef_, self.intercept_ = self.coef_[0], self.intercept_[0]
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self._predict(X)[0]


class CPMClassifier(ClassifierMixin, _CPM):
    """Edge selection, imputation and a linear SVM (or `model="ridge"` or `"sum"`), as in one fold of `nimiss cpm`.

    The parameters are that command's options. A fitted one has `support_`, `coef_`, `intercept_` and `classes_`.
    """

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """`groups`, such as families, stay whole in the inner folds that tune the penalty."""
        edges = self._edges(X, reset=True, least=2)
        y = check_array(_one_column(y), ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y has only one class. Give people of at least two.")
        columns = Columns(("y",), codes[:, None].astype(float), (tuple(map(str, self.classes_)),))
        return self._fit(edges, Target("y", columns), groups)

    def predict(self, X: Any) -> np.ndarray:
        codes = self._predict(X)[0]
        return self.classes_[codes.astype(int)]

    def decision_function(self, X: Any) -> np.ndarray:
        scores = self._predict(X)[1]
        return scores[:, 0] if len(self.classes_) == 2 else scores


class ConnectomeImputer(OneToOneFeatureMixin, TransformerMixin, _TakesConnectomes):
    """Fills scans and edges by `task-average`, `mean`, `constant`, `rmc` or `knn`. It keeps the training data.

    The output is people × features, which any later step takes; with `flatten=False` it has the shape of X.
    """

    def __init__(self, method: str = "task-average", *, tasks: int | None = None, flatten: bool = True) -> None:
        self.method = method
        self.tasks = tasks
        self.flatten = flatten

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        _check_name("method", self.method, CONNECTOME_IMPUTERS)
        self.training_ = self._edges(X, reset=True).copy()
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        with one_blas_thread():
            filled = fill_connectomes(self.method, self._edges(X, reset=False), training=self.training_)
        return filled.reshape((len(filled), -1) if self.flatten else np.shape(X))


class PhenotypeImputer(OneToOneFeatureMixin, TransformerMixin, _TakesGaps):
    """Fills a table by `pca`, `pmm`, `forest` or `mean`. It keeps the training data.

    `categorical` gives the positions or names of the columns whose numbers are codes of classes.
    """

    def __init__(
        self,
        method: str = "pca",
        *,
        components: int | None = None,
        categorical: Sequence[int | str] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.method = method
        self.components = components
        self.categorical = categorical
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        _check_name("method", self.method, IMPUTERS)
        ImputeOptions(components=self.components)
        training = validate_data(self, X, dtype=float, ensure_all_finite="allow-nan", copy=True)
        names = list(getattr(self, "feature_names_in_", range(training.shape[1])))
        if (empty := np.isnan(training).all(axis=0)).any():
            raise InputError(f"Column {names[empty.argmax()]} of X has no value to learn from. Leave it out.")
        self.categorical_ = np.zeros(len(names), dtype=bool)
        for column in () if self.categorical is None else self.categorical:
            if isinstance(column, bool | np.bool_) or not (column in names or column in range(len(names))):
                raise InputError(f"categorical takes positions or names of the columns of X, and has {column!r}.")
            self.categorical_[names.index(column) if isinstance(column, str) else column] = True
        self.training_, self.seed_ = training, _seed(self.random_state)
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        new = validate_data(self, X, reset=False, dtype=float, ensure_all_finite="allow-nan")
        rng = np.random.default_rng(self.seed_)
        with one_blas_thread():
            return impute(self.method, self.training_, self.categorical_, rng, self.components, new)


def _present(edges: np.ndarray) -> np.ndarray:
    return np.array([~np.isnan(person).all(axis=1) for person in edges])


def _one_column(y: Any) -> np.ndarray:
    if y is None:
        raise InputError("CPM requires y to be passed, but the target y is None.")
    return column_or_1d(y, warn=True)


def _check_name(parameter: str, name: str, allowed: Sequence[str]) -> None:
    if name not in allowed:
        raise InputError(f"{parameter} has no '{name}'. {suggestion(str(name), allowed)}")


def _seed(random_state: Any) -> int:
    """A whole number is the command's --seed."""
    return random_state if isinstance(random_state, int) else int(check_random_state(random_state).randint(2**31))
