"""scikit-learn estimators: rules as a classifier, and rules as feature columns."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from subdisc_sql.arrays import Floats
from subdisc_sql.commands.mine import mine
from subdisc_sql.commands.result import mined_run
from subdisc_sql.errors import InputError, MissingExtraError
from subdisc_sql.methods.prediction.new_rows import expected_kinds, rows_to_score
from subdisc_sql.methods.prediction.outputs import fetch_frame
from subdisc_sql.methods.prediction.scoring import firing_degrees
from subdisc_sql.model.conditions import Conjunction
from subdisc_sql.results.rule_set import predicted_classes
from subdisc_sql.sources.opening import open_source

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, OneToOneFeatureMixin, TransformerMixin
    from sklearn.utils import assert_all_finite
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import (
        check_array,
        check_consistent_length,
        check_is_fitted,
        column_or_1d,
        validate_data,
    )
except ImportError as error:
    raise MissingExtraError("subdisc_sql.sklearn", "sklearn") from error

__all__ = ["RuleClassifier", "RuleTransformer"]

# Probabilities that differ only by the order of summation become equal, as `predict` takes them.
_DECIMALS = 12


class _RuleEstimator(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        method: str | None = None,
        *,
        top: int | None = None,
        depth: int | None = None,
        quality: str | None = None,
        min_support: float | None = None,
        min_confidence: float | None = None,
        discretize: str | None = None,
        terms: int | None = None,
        target_class: Any = None,
        raw: bool | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.method = method
        self.top = top
        self.depth = depth
        self.quality = quality
        self.min_support = min_support
        self.min_confidence = min_confidence
        self.discretize = discretize
        self.terms = terms
        self.target_class = target_class
        self.raw = raw
        self.options = options

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.target_tags.required = True
        return tags

    def _outcomes(self, y: Any) -> Any:
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        outcomes = column_or_1d(y, warn=True)
        if pd.isna(outcomes).any():
            raise InputError("y contains NaN or missing values: drop those rows first.")
        assert_all_finite(outcomes, input_name="y")
        return outcomes

    def _mine(self, X: Any, outcomes: Any, name: Any, sample_weight: Any, **fixed: Any) -> None:
        table = self._table(X, is_training=True)
        check_consistent_length(table, outcomes)
        target = _add_column(table, name if isinstance(name, str) and name else "target", outcomes)
        options: dict[str, Any] = {**self._mining_options(), "target": target, **fixed}
        if sample_weight is not None:
            weights = _weights(sample_weight, len(table))
            # To scikit-learn, a row of weight 3 is that row three times.
            option = "count" if (weights % 1 == 0).all() else "weight"
            if options.get("count") or options.get("weight"):
                raise InputError("Give sample_weight, or a count or weight in options, not both.")
            options[option] = _add_column(table, "sample_weight", weights)
        self.result_ = mine(table, **options)
        self.rules_ = mined_run(self.result_.run).segments
        self.drivers_ = self.result_.drivers

    def _mining_options(self) -> dict[str, Any]:
        parameters = self.get_params(deep=False)
        others = parameters.pop("options") or {}
        for name in others.keys() & parameters.keys():
            raise InputError(f"{name!r} is a parameter of its own: take it out of options.")
        return {**parameters, **others}

    def _table(self, X: Any, is_training: bool = False) -> pd.DataFrame:
        """X under the column names of training. A frame keeps each column's type."""
        if not is_training:
            check_is_fitted(self)
        if isinstance(X, pd.DataFrame):
            table = X.reset_index(drop=True)
        elif hasattr(X, "to_pandas") and hasattr(X, "columns"):
            table = X.to_pandas()
        else:
            # NumPy would turn the numbers in a list of mixed rows into text.
            cells = np.array(X, dtype=object) if isinstance(X, list) else X
            fewest = 2 if is_training else 1
            array = check_array(
                cells, dtype=None, ensure_all_finite=False, ensure_min_samples=fewest
            )
            table = pd.DataFrame(array).infer_objects()
        validate_data(self, table, reset=is_training, skip_check_array=True)
        return table.set_axis(self._input_names(), axis="columns")

    def _input_names(self, given: Any = None) -> list[str]:
        """The names seen in training, or x0, x1 and so on. Any `given` are checked instead."""
        return list(OneToOneFeatureMixin.get_feature_names_out(self, given))


class RuleClassifier(ClassifierMixin, _RuleEstimator):  # type: ignore[misc]
    """Classify with the rules of any method. Mining and scoring both run as SQL in DuckDB.

    The parameters are the options of `subdisc_sql.mine`: None leaves the method's default, and
    `options` takes those that have no parameter. X may hold text, categories, dates and missing
    values. After `fit`, it has `rules_`, `drivers_`, and in `result_` the whole `Result`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Whole-number weights stand for repeated rows, and any others are survey weights."""
        outcomes = self._outcomes(y)
        check_classification_targets(outcomes)
        self._mine(X, outcomes, getattr(y, "name", None), sample_weight, target_type="class")
        is_counted = ... if sample_weight is None else _weights(sample_weight, len(outcomes)) > 0
        self.classes_ = np.unique(outcomes[is_counted])
        if len(self.classes_) != len(mined_run(self.result_.run).rule_set.classes):
            raise InputError("The options leave out every row of some class: filter X and y first.")
        return self

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each of `classes_`."""
        table = self._table(X)
        # After X come the prediction, a probability for each class in order, and the fired rules.
        shares = self.result_.predict(table).iloc[:, table.shape[1] + 1 : -1]
        return np.asarray(shares, dtype=np.float64).round(_DECIMALS)

    def predict(self, X: Any) -> Any:
        """The most probable class. Tied classes go to the first."""
        best = predicted_classes(self.predict_proba(X))
        return self.classes_[best]


class RuleTransformer(TransformerMixin, _RuleEstimator):  # type: ignore[misc]
    """Turn rules into columns: 1 where a row meets the rule, else 0, or a fuzzy rule's degree.

    It takes the parameters and data of `RuleClassifier`, and y may also be numeric. The drivers'
    steps follow the rules, and those with the same conditions share a column. Where nothing is
    found, there are no columns.
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        self._mine(X, self._outcomes(y), getattr(y, "name", None), sample_weight)
        return self

    def transform(self, X: Any) -> Floats:
        table = self._table(X)
        rule_set, rules = mined_run(self.result_.run).rule_set, list(self._features().values())
        if not rules:
            return np.empty((len(table), 0))
        with open_source(table, {}, expected_kinds(rule_set)) as relation:
            rows = rows_to_score(rule_set, relation)
            query = firing_degrees(rules, rule_set.t_norm, rows)
            return np.asarray(fetch_frame(relation.engine, query), dtype=np.float64)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Each column's rule or step, as text."""
        check_is_fitted(self)
        self._input_names(input_features)
        return np.array(list(self._features()), dtype=object)

    def _features(self) -> dict[str, Conjunction]:
        voters = mined_run(self.result_.run).rule_set.voters
        return {each.text: each.conditions for each in voters}


def _add_column(table: pd.DataFrame, name: str, values: Any) -> str:
    """Add the values under this name, lengthened until it is new, and return that name."""
    while name.lower() in map(str.lower, table.columns):
        name += "_"
    table[name] = values
    return name


def _weights(sample_weight: Any, rows: int) -> Floats:
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.ndim and weights.shape != (rows,):
        raise InputError(f"sample_weight has the shape {weights.shape}, but X has {rows:,} rows.")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("sample_weight must hold finite numbers from 0.")
    if not weights.any():
        raise InputError("Every sample_weight is zero: at least one weight must be non-zero.")
    return np.broadcast_to(weights, rows).copy()
