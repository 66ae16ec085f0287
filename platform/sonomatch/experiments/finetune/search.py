"""The learning-rate search: successive halving, in synchronous rounds within each fold and arm."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sonomatch.cluster.session import Session
from sonomatch.errors import InputError
from sonomatch.experiments.finetune.arm import FinetuneArm
from sonomatch.experiments.finetune.trials import Epoch, RateTrial, Round, merit, run_round
from sonomatch.progress import say

START = "start"


@dataclass
class RateSearch:
    """One arm's trials. `start` is epoch 0, the untuned linear model, which the paper lacks."""

    arm: FinetuneArm
    trials: list[RateTrial]
    start: Epoch | None

    @classmethod
    def begin(cls, arm: FinetuneArm) -> RateSearch:
        start = None
        if not arm.settings.paper:
            scores = arm.linear_start(arm.fold.train)(arm.pooled()[arm.fold.validation])
            start = {"phase": "tuning", "epoch": 0, **arm.validate(scores)}
        return cls(arm, [RateTrial(arm, rate) for rate in arm.settings.learning_rates], start)

    def leaders(self, last_round: range, count: int) -> list[int]:
        """Which trials go on: the best `count` of those that improved in `last_round`'s epochs."""
        if not last_round:
            return list(range(len(self.trials)))
        improved = {
            index: merit(best)
            for index, trial in enumerate(self.trials)
            if (best := trial.best) and best["epoch"] in last_round
            if not (trial.diverged or trial.stalled)
            if not self.start or merit(best) > merit(self.start)
        }
        return sorted(improved, key=improved.__getitem__, reverse=True)[:count]

    def choice(self) -> tuple[RateTrial | None, Epoch]:
        """The best trial and its best epoch; no trial if none did better than the start."""
        options: list[tuple[RateTrial | None, Epoch]] = [(None, self.start)] if self.start else []
        options += [(trial, trial.best) for trial in self.trials if trial.best]
        if not options:
            raise diverged(self.arm)
        return max(options, key=lambda option: merit(option[1]))

    def trial_rows(self) -> list[dict[str, Any]]:
        """Rows of trials.csv. `epochs` is where a trial was at its best."""
        chosen = self.choice()[0]

        def row(name: str, state: str, rate: float | None, best: Epoch, won: bool) -> Epoch:
            return self.arm.columns | {
                "trial": name,
                "state": state,
                "validation_auc": best.get("validation_auc"),
                "chosen": won,
                "learning_rate": rate,
                "epochs": best.get("epoch", 0),
            }

        rows = [row(START, "finished", None, self.start, chosen is None)] if self.start else []
        for trial in self.trials:
            state = "finished" if len(trial.history) == self.arm.settings.epochs else "stopped"
            state = "diverged" if trial.diverged else state
            rows.append(row(trial.name, state, trial.rate, trial.best or {}, trial is chosen))
        return rows

    def history_rows(self) -> list[dict[str, Any]]:
        """Rows of history.csv. Each curve begins at the start, if there is one."""
        return [
            self.arm.columns | {"trial": trial.name, "learning_rate": trial.rate} | epoch
            for trial in self.trials
            for epoch in (self.start, *trial.history)
            if epoch
        ]


def diverged(arm: FinetuneArm) -> InputError:
    return InputError(
        "Training diverged for {model} in fold {fold}: expected a finite loss, found none. Give "
        "lower --learning-rates and a new --out.".format(**arm.columns)
    )


def schedule(rates: int, epochs: int) -> list[tuple[int, int]]:
    """Each round's (trials, last epoch): at most half as many trials go twice as far."""
    halvings = math.ceil(math.log2(rates))
    rounds: dict[int, int] = {}
    for index in range(halvings + 1):
        rounds.setdefault(max(epochs >> (halvings - index), 1), math.ceil(rates / 2**index))
    return [(count, end) for end, count in rounds.items()]


def search_rates(session: Session, arms: Sequence[FinetuneArm]) -> list[RateSearch]:
    """Folds and arms run side by side, but each ranks only its own trials."""
    searches, settings = [RateSearch.begin(arm) for arm in arms], arms[0].settings
    last_round = range(1, 1)
    for count, end in schedule(len(settings.learning_rates), settings.epochs):
        going = {
            f"{search.arm.name}-{search.trials[index].name}-to-{end}": (search, index)
            for search in searches
            for index in search.leaders(last_round, count)
        }
        configs = {
            name: Round(search.trials[index], end) for name, (search, index) in going.items()
        }
        results = session.run(
            run_round, configs, description=f"Tuning to epoch {end}", network=True
        )
        for name, (search, index) in going.items():
            trial = search.trials[index] = search.trials[index].after(*results[name])
            if trial.diverged:
                say(f"{search.arm.name}: the rate {trial.rate:g} diverged and was stopped.")
        for checkpoint in session.work.glob(f"tuning/*/*/epoch-{last_round.stop - 1}"):
            checkpoint.unlink()
        last_round = range(last_round.stop, end + 1)
    return searches


def typical_choice(searches: Sequence[RateSearch]) -> tuple[float, int]:
    """The (rate, epochs) of the fold that chose the median amount of tuning."""
    choices = [
        (trial.rate if trial else 0.0, epoch["epoch"])
        for trial, epoch in (search.choice() for search in searches)
    ]
    return sorted(choices, key=np.prod)[(len(choices) - 1) // 2]
