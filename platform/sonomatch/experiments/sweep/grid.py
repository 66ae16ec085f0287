"""The scanner settings that a run tests, as the columns of each model's probabilities."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sonomatch.imaging.perturb import NEUTRAL, Perturbation, Sweep
from sonomatch.stats.panel import worst
from sonomatch.stats.robustness import ENDS


@dataclass(frozen=True)
class Grid:
    """The first perturbation is the regular image, which every sweep shares.

    With `per_image`, two more columns follow for each sweep: a mass's lowest and highest value when
    each of its images has a setting of its own.
    """

    perturbations: tuple[Perturbation, ...]
    per_image: bool = False

    @classmethod
    def of(cls, sweeps: Mapping[str, Iterable[float]], *, per_image: bool = False) -> Grid:
        changes = [
            Perturbation(sweep, float(value))
            for sweep, neutral in NEUTRAL.items()
            for value in sorted(set(sweeps[sweep]) - {neutral})
        ]
        return cls((Perturbation(), *changes), per_image)

    @property
    def sweeps(self) -> list[Sweep]:
        return list(dict.fromkeys(change.sweep for change in self.perturbations))

    def columns(self, sweep: Sweep) -> dict[float, int]:
        """The column of each of a sweep's values, in rising order of value."""
        own = {p.value: column for column, p in enumerate(self.perturbations) if p.sweep == sweep}
        return dict(sorted((own | {NEUTRAL[sweep]: 0}).items()))

    def over(self, sweep: Sweep, values: np.ndarray) -> np.ndarray:
        """[masses, perturbations] -> [masses, the sweep's values]."""
        return values[:, list(self.columns(sweep).values())]

    @property
    def width(self) -> int:
        return len(self.perturbations) + 2 * len(self.sweeps) * self.per_image

    def with_ends(self, scores: np.ndarray) -> np.ndarray:
        """Images' scores [images, perturbations and any others], with the `per_image` columns."""
        sweeps = [self.over(sweep, scores) for sweep in self.sweeps if self.per_image]
        ends = [end(own, axis=1) for own in sweeps for end in (np.min, np.max)]
        own, others = np.hsplit(scores, [len(self.perturbations)])
        return np.column_stack([own, *ends, others])

    def reach(self, sweep: Sweep, values: np.ndarray) -> np.ndarray:
        """[masses, columns] -> [masses, those among which the sweep's bounds are picked]."""
        if not self.per_image:
            return self.over(sweep, values)
        start = len(self.perturbations) + 2 * self.sweeps.index(sweep)
        return values[:, start : start + 2]

    @property
    def extremes(self) -> dict[float, int]:
        """The columns of the lowest and highest threshold, unless that is the regular one."""
        lowest, *_, highest = self.columns("threshold").items()
        return {value: column for value, column in (lowest, highest) if column}


@dataclass(frozen=True)
class Swept:
    """One model's held-out results.

    Attributes:
        predictions: its rows of predictions.csv, indexed by the mass's row in the cohort.
        probabilities: [those rows, the grid's columns]; NaN for no answer.
    """

    predictions: pd.DataFrame
    probabilities: np.ndarray

    @property
    def name(self) -> str:
        return self.predictions.model.iloc[0]

    @property
    def ranked(self) -> np.ndarray:
        """The probabilities for an AUC, in which no answer takes the worst rank."""
        labels = self.predictions.label.to_numpy()[:, None]
        return np.where(np.isnan(self.probabilities), worst(labels), self.probabilities)

    def table(self, grid: Grid, sweep: Sweep) -> pd.DataFrame:
        """Rows of perturbations.csv."""
        values, masses = list(grid.columns(sweep)), self.predictions
        table = masses.loc[
            masses.index.repeat(len(values)), ["model", "lesion", "patient", "label"]
        ]
        table = table.reset_index(drop=True).assign(
            sweep=sweep,
            value=np.tile(values, len(masses)),
            probability=grid.over(sweep, self.probabilities).ravel(),
        )
        if grid.per_image:
            table[list(ENDS)] = grid.reach(sweep, self.probabilities).repeat(len(values), axis=0)
        return table
