"""A saved model inside an experiment that must not change it: evaluation, or an audit."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sonomatch.data.cohorts.cohort import Cohort
from sonomatch.data.cohorts.folds import Fold
from sonomatch.errors import InputError
from sonomatch.experiments.features import Request, blocks_by_mass
from sonomatch.experiments.settings import StudySettings
from sonomatch.experiments.study import Study, fold_model_path
from sonomatch.imaging.perturb import Perturbation
from sonomatch.imaging.signature import find_copies
from sonomatch.models.saved.folder import load_model, model_digest, save_model
from sonomatch.models.saved.model import NO_ANSWER, NOT_FOUND, Model, Prediction, columns_of
from sonomatch.progress import say


@dataclass(frozen=True)
class LockedModel:
    model: Model
    digest: str

    @classmethod
    def open(cls, path: str | Path) -> LockedModel:
        model = load_model(path)
        if model.signatures is None:
            raise InputError(
                f"{path}: expected a run's `model` folder, found one fold's model, which does not "
                "know its training images. Give the run's `model` folder."
            )
        return cls(model, model_digest(model))

    @property
    def outlining(self) -> dict[str, Any]:
        """For `open_study`: a model without a finder of its own takes boxes as they are."""
        if not (finder := self.model.finder):
            return {}
        return {"finder": finder, "boxes": True, "precision": finder.weights.precision}

    def adapt[Settings: StudySettings](self, settings: Settings) -> Settings:
        """Read RF as the model's training did, unless the user says otherwise."""
        given = settings.near_field_mm if "near_field_mm" in settings.model_fields_set else None
        return settings.model_copy(update={"near_field_mm": self.model.near_field(given)})

    def plan(self, cohort: Cohort, covariates: Sequence[str], *, calibrating: bool = False) -> Fold:
        """The one fold, of all masses or of a split's test masses. Training images are refused.

        When `calibrating`, it has a split's other masses instead.
        """
        masses = cohort.masses
        if unused := [name for name in self.model.covariates if name not in covariates]:
            say(f"The model can use {', '.join(unused)}; --covariates would supply that.")
        tested = np.ones(len(masses), bool)
        if "split" in masses:
            tested = (masses.split == "test").to_numpy() != calibrating
        rows = np.flatnonzero(tested)
        untested = sorted(set(masses.dataset) - set(masses.dataset[rows]))
        if len(rows) and untested and not calibrating:
            raise InputError(
                f"{untested[0]}: expected test patients in every set, since one has a split "
                "column, found none here. Evaluate this set on its own."
            )
        if masses.label[rows].nunique() < 2:
            raise InputError(
                f"{cohort.name}: expected benign and malignant test masses, found "
                f"{masses.label[rows].nunique()} of the two classes. Add the other."
            )
        for row in rows:
            try:
                self.model.check_covariates({name: masses.at[row, name] for name in covariates})
            except InputError as error:
                raise InputError(
                    f"{cohort.name}, patient {masses.patient[row]}: {error}"
                ) from error
        owners = np.repeat(np.arange(len(masses)), masses.images)
        copies = find_copies(np.asarray(cohort.signatures), self.model.signatures)
        # One training image of a patient taints all of that patient's masses.
        tainted = masses.group[[owners[image] for image, _ in copies]]
        seen = masses.patient[tested & masses.group.isin(tainted)].unique()
        if len(seen):
            used = "calibrated or trained" if "calibration" in self.model.card else "trained"
            raise InputError(
                f"{cohort.name}: expected patients new to the model, found {len(seen)} with an "
                f"image, or a near-copy, that it was {used} on (first: {', '.join(seen[:5])}). "
                "Remove them; the training run's predictions.csv has their held-out scores."
            )
        return Fold(0, rows[:0], rows[:0], rows)

    def shared(self, study: Study) -> LockedModel:
        """The same model with its weights on shared storage, where workers can read them."""
        for mark in self.model.card.get("marks", ()):
            study.mark(mark)
        study.run.write_json("model_card", self.model.card)
        path = fold_model_path(study.session.work, self.model.name, 0)
        save_model(self.model, path, share_weights=True)
        return replace(self, model=load_model(path))

    def predict(
        self, study: Study, perturbations: Sequence[Perturbation] = (Perturbation(),)
    ) -> list[list[Prediction]]:
        """For each perturbation, what `sonomatch predict` answers for each test mass."""
        rows, extractors = study.folds[0].test, self.model.extractors
        requests = [
            Request(extractor, change) for change in perturbations for extractor in extractors
        ]
        features = study.features(requests, rows)
        covariates = study.covariates
        answers = []
        for start in range(0, len(features), len(extractors)):
            scans = blocks_by_mass(features[start : start + len(extractors)], range(len(rows)))
            answers.append(
                [
                    self.model.answer(own, study.inputs[row], covariates[row])
                    for row, own in zip(rows, scans, strict=True)
                ]
            )
        return answers

    def finish(
        self,
        study: Study,
        predictions: Sequence[Prediction],
        methods: Sequence[str] = (),
        *,
        heat_maps: bool = True,
    ) -> pd.DataFrame:
        """Write the run of these answers, and return its rows of predictions.csv."""
        fold = study.folds[0]
        table = study.held_out(self.model.name, fold, *columns_of(predictions))
        unanswered = table[table.no_answer != ""]
        if len(unfamiliar := unanswered[unanswered.no_answer != NOT_FOUND]):
            study.run.write_table("unfamiliar", unfamiliar[["lesion", "patient"]])
        methods = [*self._methods(predictions), *methods]
        if heat_maps:
            study.explain(self.model.name, unanswered.index)
        else:
            study.run.note(explained=self.model.name, heat_maps=False)
        study.finish([table], methods, None, locked=self.model)
        return table

    def _methods(self, predictions: Sequence[Prediction]) -> list[str]:
        """Says, and prints, how many masses got each of the model's warnings."""
        counts = Counter(warning for each in predictions for warning in each.warnings)
        del counts[NO_ANSWER[NOT_FOUND]]  # The finder's own sentence has these.
        notes = [f"For {n} of {len(predictions)} masses: {text}" for text, n in counts.items()]
        for note in notes:
            say(note)
        training, local = self.model.card["training_data"], self.model.card.get("calibration")
        calibrated = f" and calibrated on {local['masses']} others" if local else ""
        return [
            f"The model {self.model.name}, trained on {training['masses']} masses of "
            f"{training['name']}{calibrated}, was applied with its calibration and threshold "
            "unchanged.",
            "No tested image was a copy or near-copy of a training image.",
            *notes,
        ]
