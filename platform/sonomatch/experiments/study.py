"""What all experiments do before and after their trials."""

import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from sonomatch.cluster.options import ClusterOptions
from sonomatch.cluster.paths import output_path
from sonomatch.cluster.session import Session, open_session
from sonomatch.data.cohorts.cohort import Cohort
from sonomatch.data.cohorts.folds import Fold, folds_table, with_hold_out
from sonomatch.data.layouts.recognise import without_private_names
from sonomatch.data.load_cohort import Source, load_cohort
from sonomatch.errors import InputError
from sonomatch.experiments.features import Features, Request, extract
from sonomatch.experiments.gallery import crop_name, save_crop, save_explanations
from sonomatch.experiments.locate import Locator
from sonomatch.experiments.settings import StudySettings
from sonomatch.experiments.staging import Staged, load_scan, stage_scan
from sonomatch.imaging.preprocessing import Preprocessing
from sonomatch.models.finder.finder import Finder, outline_source
from sonomatch.models.saved.card import make_card
from sonomatch.models.saved.folder import amend_model, save_model
from sonomatch.models.saved.model import NOT_FOUND, Model, inputs_of
from sonomatch.models.saved.out_of_distribution import DistributionCheck
from sonomatch.models.weights import Precision, Weights, fetch_weights
from sonomatch.progress import say, track
from sonomatch.report.pictures import save_roc
from sonomatch.runs.writer import RunWriter, check_out
from sonomatch.stats.panel import has_no_answer
from sonomatch.stats.subgroups import levels
from sonomatch.stats.summary import summarise
from sonomatch.stats.verdict import locked_verdict

type Data = Cohort | Source | Sequence[Source]
SIMULATED, UNTRAINED, EMULATED = "simulated data", "untrained weights", "emulated thresholds"


def fold_model_path(work: Path, name: str, fold: int) -> Path:
    """Where a trial or the driver saves a fold's model, with `share_weights=True`."""
    return work / "folds" / f"{name}-{fold}"


@dataclass
class Study:
    """An experiment under way: its cohort and folds, its run folder and its Ray session.

    Attributes:
        scans: each mass's staged views, all with an outline.
    """

    cohort: Cohort
    folds: list[Fold]
    settings: StudySettings
    run: RunWriter
    session: Session
    locator: Locator
    scans: list[list[Staged]]
    marks: list[str] = field(default_factory=list)

    @cached_property
    def digests(self) -> list[list[str]]:
        return [[scan.digest for scan in scans] for scans in self.scans]

    @cached_property
    def inputs(self) -> list[frozenset[str]]:
        return [inputs_of(scan.outline_kind for scan in scans) for scans in self.scans]

    @cached_property
    def missed(self) -> np.ndarray:
        """bool [masses]: whether the finder saw no mass."""
        return np.array(["missed" in inputs for inputs in self.inputs])

    @cached_property
    def has_rf(self) -> np.ndarray:
        """bool [masses]: whether all of a mass's scans are RF."""
        return np.array([all(scan.has_rf for scan in scans) for scans in self.scans])

    @property
    def masses(self) -> pd.DataFrame:
        return self.cohort.masses

    @property
    def labels(self) -> np.ndarray:
        return self.masses.label.to_numpy()

    @property
    def development(self) -> np.ndarray:
        """The masses that the final model is fitted on: all but a manifest's test patients."""
        if "split" in self.masses:
            return np.flatnonzero(self.masses.split != "test")
        return np.arange(len(self.masses))

    @property
    def covariates(self) -> list[dict[str, float]]:
        """Each mass's values of the requested covariates."""
        return list(self.masses[list(self.settings.covariates)].to_dict("index").values())

    def mark(self, mark: str) -> None:
        """Have every output of the run say so."""
        if mark not in self.marks:
            self.marks.append(mark)
            self.run.note(marks=self.marks)
            say(f"This run uses {mark}.")

    def weights(self, backbone: str, file: Path | None = None) -> Weights:
        """A backbone's weights, on shared storage."""
        weights = fetch_weights(backbone, self.session.cache.weights, file=file)
        if not weights.pretrained:
            self.mark(UNTRAINED)
        return weights

    def features(
        self, requests: Sequence[Request], rows: np.ndarray | None = None
    ) -> list[Features]:
        """For all masses, or for `rows`; `Features.masses` then counts places in `rows`."""
        digests = self.digests
        return extract(
            self.session, digests if rows is None else [digests[r] for r in rows], requests
        )

    def held_out(
        self,
        name: str,
        fold: Fold,
        probabilities: np.ndarray,
        threshold: float | np.ndarray,
        no_answer: Sequence[str] | None = None,
    ) -> pd.DataFrame:
        """Rows of predictions.csv, in the order of `fold.test`.

        `no_answer` has each mass's reason for having none, or "". Without it, only the masses that
        the finder missed have none.
        """
        missed = np.where(self.missed[fold.test], NOT_FOUND, "")
        reasons = missed if no_answer is None else np.array(no_answer, str)
        table = self.masses.loc[fold.test, ["lesion", "patient"]].assign(
            fold=fold.index,
            label=self.labels[fold.test],
            probability=np.where(reasons == "", probabilities, np.nan),
            threshold=threshold,
            no_answer=reasons,
        )
        table.insert(0, "model", name)
        return table

    def explain(self, name: str, unanswered: Collection[int] = ()) -> None:
        """Draw each answered test mass's heat map from the saved fold model of this name."""
        self.run.note(explained=name)
        skipped = [*unanswered, *np.flatnonzero(self.missed)]
        rows = {
            fold_model_path(self.session.work, name, fold.index): np.setdiff1d(fold.test, skipped)
            for fold in self.folds
        }
        with self.run.timed("heat maps"):
            masses = list(zip(self.digests, self.covariates, strict=True))
            save_explanations(self.session, self.run.path / "crops", masses, rows)

    def finish(
        self,
        predictions: Sequence[pd.DataFrame],
        methods: Sequence[str],
        model: Model | None,
        *,
        views_cached: bool = True,
        locked: Model | None = None,
    ) -> None:
        """Write the statistics, the ROC picture, the fold models and the final `model`.

        Args:
            views_cached: whether the features of its first network have been extracted.
            locked: the saved model that was tested, in place of one that was trained.
        """
        table = pd.concat(predictions).rename_axis("row")
        tested = sum(len(fold.test) for fold in self.folds)
        for name, rows in table.groupby("model"):
            whole = (rows.probability.isna() == has_no_answer(rows)).all()
            if len(rows) != tested or not rows.index.is_unique or not whole:
                raise RuntimeError(f"{name} lacks exactly one prediction for each test mass")
        table = pd.concat(rows.sort_index() for _, rows in table.groupby("model", sort=False))
        if model and (doubt := model.classifiers[0].doubt):
            table["threshold"] = np.nan  # The run's other models rest on the same patients.
            methods = [*methods, f"The model {model.name} makes no calls: {doubt}."]
            say(f"{methods[-1]} Train on more patients.")
        if not has_no_answer(table).any():
            table = table.drop(columns="no_answer")
        methods = [*methods, *self.locator.methods]
        self.run.write_table("predictions", table)
        self.run.note(methods=list(methods))
        with self.run.timed("statistics"):
            settings = self.settings
            metrics = summarise(
                table.reset_index(drop=True),
                self.masses,
                settings,
                seed=settings.seed,
                subgroups=settings.subgroup,
            )
        if locked:
            target = locked.card.get("target_sensitivity")
            metrics["conclusion"] += f" {locked_verdict(metrics, locked.name, target)}"
        self.run.write_json("metrics", metrics | {"marks": self.marks})
        save_roc(self.run.path)
        reading = {"cropped": settings.cropped, "near_field_mm": settings.near_field_mm}
        if (fold_models := self.session.work / "folds").exists():
            shutil.copytree(fold_models, self.run.path / "folds", dirs_exist_ok=True)
        if model:
            for file in self.run.path.glob("folds/*/model.json"):
                amend_model(file.parent, reading)
            model = model.model_copy(update=reading)
            card = make_card(
                model,
                data_name=without_private_names(self.masses.dataset.unique()),
                target_sensitivity=getattr(settings, "target_sensitivity", None),
                training=self.masses.loc[self.development],
                held_out=metrics["results"][model.name],
                findings=self.cohort.audit["findings"],
                marks=[mark for mark in self.marks if mark != EMULATED],
                methods=methods,
            )
            model = self._lock(model, views_cached)
            save_model(model.model_copy(update={"card": card}), self.run.path / "model")

    def _lock(self, model: Model, views_cached: bool) -> Model:
        """Record what the model was trained on."""
        owners = np.repeat(np.arange(len(self.masses)), self.masses.images)
        signatures = np.asarray(self.cohort.signatures)[np.isin(owners, self.development)]
        if model.signatures is not None:  # Of other images, that shaped a part of it.
            signatures = np.concatenate([signatures, model.signatures])
        check = model.distribution_check
        if check is None:
            extractor = model.extractors[0]
            if not views_cached:  # Only the unaugmented crop is needed here.
                first = {"preprocessing": extractor.preprocessing.unaugmented(), "poolings": ()}
                extractor = extractor.model_copy(update=first)
            features = self.features([Request(extractor)])[0]
            scans, block = features.scans_of(self.development), f"{extractor.backbone}.mp"
            groups = self.masses.group.to_numpy()[features.masses[scans]]
            check = DistributionCheck.for_crops(block, features.block(block)[scans, 0], groups)
        return model.model_copy(update={"signatures": signatures, "distribution_check": check})


@contextmanager
def open_study(
    experiment: str,
    data: Data,
    out: str | Path,
    settings: StudySettings,
    cluster: ClusterOptions | None,
    *,
    plan: Callable[[Cohort], list[Fold]],
    preprocessing: Preprocessing,
    depends_on: dict[str, str] | None = None,
    boxes: bool = False,
    finder: Finder | None = None,
    precision: Precision = "float32",
    in_process: bool = False,
) -> Iterator[Study]:
    """Check everything that can be checked, then open the run folder and stage the scans.

    Args:
        plan: makes the folds, and raises for anything else that the cohort makes impossible.
            Nothing has been written by then.
        preprocessing: frames the pictures in crops/.
        depends_on: digests of other inputs, such as a model; a resumed run must have the same.
        boxes: whether the finder turns boxes into outlines, besides points and bare scans.
        finder: a saved model's own, in place of the ready-made one.
        precision: that of the ready-made finder.
        in_process: as in `open_session`.
    """
    out = output_path(Path(out))
    check_out(out)
    if column := getattr(settings, "hold_out", None):
        column = "dataset" if column == "set" else column
        subgroups = tuple(dict.fromkeys((column, *settings.subgroup)))  # Each level's own result.
        settings = settings.model_copy(update={"subgroup": subgroups})
    cohort = _cohort(data, settings)
    if cohort.masses.dataset.nunique() > 1 and "dataset" not in settings.subgroup:
        # A pooled AUC gains from sets that differ in their share of cancers, so show each alone.
        settings = settings.model_copy(update={"subgroup": ("dataset", *settings.subgroup)})
    if column:
        cohort = replace(cohort, masses=with_hold_out(cohort.masses, column))
    for name in settings.subgroup:  # So that a cut of words fails before the training does.
        levels(cohort.masses[name], settings.cuts_of(name))
    folds = plan(cohort)
    say(
        f"{cohort.name}: {len(cohort.masses)} masses, {cohort.masses.label.sum()} malignant, "
        f"{len(cohort.audit['excluded'])} excluded."
    )
    for finding in cohort.audit["findings"]:
        say(f"Data check: {finding}")
    # A path says where the user keeps things, and nothing about what was in the file.
    recorded = {
        name: value.name if isinstance(value := getattr(settings, name), Path) else dumped
        for name, dumped in settings.model_dump(mode="json").items()
    }
    recorded |= settings.digests(cluster.storage if cluster else None)
    described = {"name": cohort.name, "fingerprint": cohort.fingerprint}
    with (
        RunWriter(
            out,
            experiment=experiment,
            settings=recorded | (depends_on or {}),
            seed=settings.seed,
            data=described | {"simulated": cohort.simulated},
        ) as run,
        open_session(cluster or ClusterOptions(), key=run.key, in_process=in_process) as session,
    ):
        run.note(device=session.device)
        run.write_table("folds", folds_table(cohort.masses, folds))
        run.write_json("audit", cohort.audit)
        locator = Locator(session, cohort, boxes=boxes, own=finder, precision=precision)
        scans = _stage(run, locator, preprocessing)
        study = Study(cohort, folds, settings, run, session, locator, scans)
        if cohort.simulated:
            study.mark(SIMULATED)
        yield study


def _cohort(data: Data, settings: StudySettings) -> Cohort:
    if not isinstance(data, Cohort):
        return load_cohort(data, settings)
    if absent := [c for c in (*settings.covariates, *settings.subgroup) if c not in data.masses]:
        raise InputError(
            f"{data.name}: expected the column {absent[0]}, found that this cohort was loaded "
            "without it. Give `load_cohort` the same settings: load_cohort(data, settings)."
        )
    return data


def _stage(run: RunWriter, locator: Locator, preprocessing: Preprocessing) -> list[list[Staged]]:
    """Decode and outline every scan, and write cases.csv and the crops."""
    cohort, work, folder = locator.cohort, locator.session.work, run.path / "crops"
    rows = range(len(cohort.masses))

    def stage(row: int) -> list[Staged]:
        scans = cohort.scans(row)
        if not scans[0].needs_finder(boxes=locator.boxes):
            save_crop(folder, row, scans[0], preprocessing)
        return [stage_scan(work, scan) for scan in scans]

    with run.timed("decoding"), ThreadPoolExecutor(4) as pool:
        given = list(track(pool.map(stage, rows), "Cropping", total=len(rows)))
    with run.timed("finding"):
        scans = locator.locate(given)
    cases = cohort.masses.assign(crop=[crop_name(row) for row in rows])
    sources = []
    for row, before, after in zip(rows, given, scans, strict=True):
        # A missed mass has no picture: its place may be anywhere, and the frame stays private.
        if after[0] != before[0] and after[0].outline_kind != "missed":
            save_crop(folder, row, load_scan(work, after[0].digest), preprocessing)
        kinds = [each.outline_kind for each in after]
        worst = min(before, key=lambda each: (not each.lacks_outline, not each.is_box))
        sources.append(
            outline_source(worst.outline_kind, "found" if "found" in kinds else kinds[0])
        )
    if set(sources) != {"drawn"}:
        cases["outline_source"] = sources
    run.write_table("cases", cases)
    return scans
