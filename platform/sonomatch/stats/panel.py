"""Models' and readers' scores side by side: what every statistic starts from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from sonomatch.errors import InputError
from sonomatch.stats.birads import BIOPSY_RANK
from sonomatch.stats.reading import SCALES, Reading

KEY = ["lesion", "patient"]


@dataclass(frozen=True)
class Rater:
    """A model or a reader. Arrays have one entry a mass.

    Attributes:
        scores: NaN for a mass that it was not asked about.
        declined: where a model was asked and gave no answer. That counts against it: `scores`
            holds the `worst` probability there, which is for ranking and calls, never for show.
        reading: for a reader, which of their columns this is.
    """

    kind: str
    scores: np.ndarray
    thresholds: np.ndarray | None = None
    folds: np.ndarray | None = None
    declined: np.ndarray | None = None
    reading: Reading | None = None

    @property
    def scale(self) -> str | None:
        return self.reading.scale if self.reading else None

    @property
    def graded(self) -> bool:
        """Whether it has a ROC curve. Calls are one point, and their AUC understates a reader."""
        return self.scale != "call"

    @property
    def rated(self) -> np.ndarray:
        return ~np.isnan(self.scores)

    @property
    def answered(self) -> np.ndarray:
        return self.rated if self.declined is None else self.rated & ~self.declined

    @property
    def calls(self) -> np.ndarray | None:
        """Which masses it calls malignant, or None if no threshold was fixed beforehand."""
        return None if self.thresholds is None else self.scores >= self.thresholds

    @property
    def distinct_thresholds(self) -> np.ndarray:
        """In rising order. Each fold has its own."""
        return np.empty(0) if self.thresholds is None else np.unique(self.thresholds[self.rated])

    @property
    def gives_probabilities(self) -> bool:
        scores = self.scores[self.rated]
        return self.kind == "model" and len(scores) > 0 and scores.min() >= 0 and scores.max() <= 1


@dataclass(frozen=True)
class Panel:
    """`labels` (true is malignant) and `groups` (0, 1, ...) follow the rows of `cases`.

    Attributes:
        repeats: each model that differs from another only in its seed, with that other's name.
    """

    cases: pd.DataFrame
    labels: np.ndarray
    groups: np.ndarray
    raters: dict[str, Rater]
    repeats: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def from_tables(
        cls,
        predictions: pd.DataFrame,
        cases: pd.DataFrame,
        repeats: Mapping[str, str] | None = None,
    ) -> Panel:
        """From a run's tables. Masses that no model scored, such as training ones, are left out."""
        if len(predictions):
            cases = cases.iloc[np.unique(rows_of(predictions, cases))]
        cases = cases.reset_index(drop=True)
        labels = cases["label"].to_numpy(int) == 1
        raters = _models(predictions, cases, labels) if len(predictions) else {}
        for reading in filter(None, map(Reading.of, cases.columns)):
            scores = reading.scores(cases[reading.column])
            if not np.isnan(scores).all():
                least = {"birads": BIOPSY_RANK, "call": 1.0}.get(reading.scale)
                thresholds = None if least is None else np.full(len(cases), least)
                raters[reading.column] = Rater("reader", scores, thresholds, reading=reading)
        groups = pd.factorize(cases["group" if "group" in cases else "patient"])[0]
        return cls(cases, labels, groups, raters, repeats or {})

    def renamed(self, names: Mapping[str, str]) -> Panel:
        """With some readers under other names."""
        return replace(self, raters={names.get(key, key): r for key, r in self.raters.items()})

    def at(self, threshold: float) -> Panel:
        """With every model's calls made at one threshold. No answer stays a wrong call at any."""
        wrong = np.where(self.labels, np.inf, -np.inf)
        moved = {
            name: replace(
                model, thresholds=np.where(model.rated & ~model.answered, wrong, threshold)
            )
            for name, model in self.models.items()
        }
        return replace(self, raters=self.raters | moved)

    @property
    def models(self) -> dict[str, Rater]:
        return {name: rater for name, rater in self.raters.items() if rater.kind == "model"}

    @property
    def readers(self) -> dict[str, Rater]:
        """Their unaided readings."""
        return {name: self.raters[name] for name, r in self.readings.items() if not r.aided}

    @property
    def birads_readers(self) -> dict[str, Rater]:
        return {name: rater for name, rater in self.readers.items() if rater.scale == "birads"}

    @property
    def readings(self) -> dict[str, Reading]:
        """Every reader's column, aided or not."""
        return {name: rater.reading for name, rater in self.raters.items() if rater.reading}

    @property
    def rivals(self) -> dict[str, Rater]:
        """Those that are tested against each other: no aided reading, and no second seed."""
        return {n: r for n, r in (self.models | self.readers).items() if n not in self.repeats}

    def one_a_reader(self, measure: str, among: Iterable[str] | None = None) -> list[str]:
        """The name of each person's best column for a measure, so that no one counts twice.

        An AUC takes the finest scale. Any other takes their own call, or else their BI-RADS.
        """
        scales = SCALES[:2] if measure == "auc" else SCALES[:0:-1]
        readings, names = self.readings, list(self.readers if among is None else among)
        best: dict[str, str] = {}
        for scale in scales:
            for name in names:
                if name in readings and readings[name].scale == scale:
                    best.setdefault(readings[name].reader, name)
        return [name for name in names if name in best.values()]

    def ratings(self, name: str) -> pd.Series:
        """A reader's column, as it was written."""
        return self.cases[self.readings[name].column]

    def scored(
        self, name: str, rows: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Labels, scores and groups of the masses that `name` scored, within the mask `rows`."""
        rater = self.raters[name]
        rows = rater.rated if rows is None else rows & rater.rated
        return self.labels[rows], rater.scores[rows], self.groups[rows]

    def answered(self, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `scored`, for what needs true probabilities: without the masses that got none."""
        return self.scored(name, self.raters[name].answered)


def worst(labels: np.ndarray) -> np.ndarray:
    """The probability that is wrong at every threshold: 0 for a cancer, and 1 for a benign mass."""
    return 1.0 - labels


def count_masses(labels: np.ndarray, groups: np.ndarray) -> dict[str, int]:
    return {
        "n": len(labels),
        "benign": int((~labels).sum()),
        "malignant": int(labels.sum()),
        "groups": int(np.count_nonzero(np.bincount(groups))),
    }


def rows_of(table: pd.DataFrame, cases: pd.DataFrame) -> np.ndarray:
    """For each row of `table`, the position of its mass in `cases`."""
    known = pd.MultiIndex.from_frame(cases[KEY].astype(str))
    if not known.is_unique:
        raise InputError(
            f"cases.csv: expected one row a mass, found {known[known.duplicated()][0]} twice. "
            "Restore the file, or repeat the run."
        )
    rows = known.get_indexer(pd.MultiIndex.from_frame(table[KEY].astype(str)))
    if (rows < 0).any():
        raise InputError(
            f"cases.csv: expected every scored mass, but {(rows < 0).sum()} rows of scores are "
            "of masses that it lacks. Restore the file, or repeat the run."
        )
    return rows


def has_no_answer(predictions: pd.DataFrame) -> np.ndarray:
    """Which rows give a reason in place of a probability."""
    if "no_answer" not in predictions:
        return np.zeros(len(predictions), bool)
    return (predictions["no_answer"].astype("string").fillna("") != "").to_numpy(bool)


def _models(predictions: pd.DataFrame, cases: pd.DataFrame, labels: np.ndarray) -> dict[str, Rater]:
    rows = rows_of(predictions, cases)
    if "label" in predictions and (predictions["label"].to_numpy(int) != labels[rows]).any():
        raise InputError(
            "predictions.csv: expected the labels of cases.csv, found others. "
            "Restore the files, or repeat the run."
        )
    models = {}
    for name, part in predictions.assign(row=rows).groupby("model", sort=False):
        if part["row"].duplicated().any():
            raise InputError(
                f"predictions.csv: expected one row a model and mass, but {name!r} scores a mass "
                "twice. Restore the file, or repeat the run."
            )
        thresholds = _spread(part, "threshold", len(cases))
        declined = np.zeros(len(cases), bool)
        declined[part["row"][has_no_answer(part)]] = True
        scores = np.where(declined, np.nan, _spread(part, "probability", len(cases)))
        answered = ~np.isnan(scores)
        fixed = not np.isnan(thresholds[answered]).any() and not np.isnan(thresholds).all()
        if fixed:  # A table may leave it blank beside no answer.
            thresholds[declined & np.isnan(thresholds)] = np.nanmedian(thresholds)
        scores[declined] = _worst_scores(labels, scores, thresholds)[declined]
        folds = None
        if "fold" in part and part["fold"].notna().any():
            part = part.assign(fold=pd.factorize(part["fold"], sort=True)[0])
            folds = _spread(part, "fold", len(cases))
        models[str(name)] = Rater("model", scores, thresholds if fixed else None, folds, declined)
    return models


def _worst_scores(labels: np.ndarray, scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """As `worst`, on any scale."""
    if not ((scores < 0) | (scores > 1)).any():
        return worst(labels)
    return np.where(
        labels, np.nanmin([scores, thresholds]) - 1, np.nanmax([scores, thresholds]) + 1
    )


def _spread(part: pd.DataFrame, column: str, masses: int) -> np.ndarray:
    values = np.full(masses, np.nan)
    if column in part:
        values[part["row"].to_numpy()] = part[column].to_numpy(float)
    return values
