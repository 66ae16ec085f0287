"""How far scanner settings move a model's answers: new, defended models or a saved one."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from sonomatch.cluster.options import ClusterOptions
from sonomatch.data.cohorts.cohort import Cohort
from sonomatch.data.cohorts.folds import Fold
from sonomatch.experiments.locked import LockedModel
from sonomatch.experiments.study import EMULATED, Data, Study, open_study
from sonomatch.experiments.sweep import fitting
from sonomatch.experiments.sweep.arms import make_arms
from sonomatch.experiments.sweep.emulation import emulation_table, with_emulations
from sonomatch.experiments.sweep.grid import Grid, Swept
from sonomatch.experiments.sweep.methods import describe_sweeps, describe_training
from sonomatch.experiments.sweep.pictures import rf_line, save_flips
from sonomatch.experiments.sweep.settings import SweepSettings
from sonomatch.imaging.preprocessing import Preprocessing
from sonomatch.models.saved.folder import load_model
from sonomatch.models.saved.model import columns_of
from sonomatch.progress import say
from sonomatch.report.pictures import save_sweep_pictures
from sonomatch.runs.run import Run
from sonomatch.stats.robustness import summarise_sweep


def sweep(
    data: Data,
    out: str | Path,
    settings: SweepSettings | None = None,
    cluster: ClusterOptions | None = None,
) -> Run:
    """Train at 50 dB and test at other settings; or, given `settings.model`, only test.

    Args:
        data: a manifest, a public set's folder, or several to join.
        out: the run folder. An unfinished run there is resumed.
        settings: the command's flags.
        cluster: where the trials run.

    Example:
        >>> run = sweep("manifest.csv", "runs/sweep", SweepSettings(defence=("all",)))
        >>> run.table("defences")
    """
    settings = settings or SweepSettings()
    grid = Grid.of(settings.sweeps, per_image=settings.paper)
    locked = LockedModel.open(settings.model) if settings.model else None
    settings = locked.adapt(settings) if locked else settings
    preprocessing = locked.model.extractors[0].preprocessing if locked else settings.preprocessing

    def plan(cohort: Cohort) -> list[Fold]:
        if locked:
            return [locked.plan(cohort, settings.covariates)]
        return fitting.plan_folds(cohort, settings, grid)

    with open_study(
        "sweep",
        data,
        out,
        settings,
        cluster,
        plan=plan,
        preprocessing=preprocessing,
        depends_on={"model_digest": locked.digest} if locked else None,
        **(locked.outlining if locked else {}),
    ) as study:
        if not study.has_rf.all():
            study.mark(EMULATED)
        if locked:
            models = [_audit(study, settings, grid, locked.shared(study))]
        else:
            models = _train(study, settings, grid)
        _write_sweeps(study, settings, grid, preprocessing, models)
    return Run.open(study.run.path)


def _train(study: Study, settings: SweepSettings, grid: Grid) -> list[Swept]:
    arms = make_arms(study, settings, grid)
    if study.has_rf.all():
        arms[0] = with_emulations(study, grid, arms[0])
    models = fitting.sweep_arms(study, settings, arms)
    defences = fitting.compare_defences(study, settings, grid, arms, models)
    study.run.write_table("defences", defences)
    trials = defences[["model"]].assign(
        fold="final",
        trial=0,
        state="finished",
        validation_auc=defences.validation_regular_auc,
        chosen=defences.chosen,
        C=settings.c,
    )
    study.run.write_table("trials", trials)

    best = arms[defences.chosen.argmax()]
    if best.extractor.is_spatial("fc") and not fitting.leaves_one_out(study.masses, settings):
        study.explain(best.name)
    methods = describe_training(study, settings, grid, arms, best.name)
    study.finish(
        [model.predictions for model in models],
        methods + describe_sweeps(study, settings, grid),
        load_model(fitting.final_path(study, best)),
    )
    return models


def _audit(study: Study, settings: SweepSettings, grid: Grid, locked: LockedModel) -> Swept:
    with study.run.timed("features"):
        answers = locked.predict(study, grid.perturbations)
    methods = describe_sweeps(study, settings, grid)
    probabilities = np.array([columns_of(own)[0] for own in answers]).T
    declined = np.isnan(probabilities)
    if count := (declined.any(axis=1) & ~declined[:, 0]).sum():
        methods.append(
            f"For {count} masses the model gave no answer at some setting, which counts as an "
            "error at that setting."
        )
        say(methods[-1])
    return Swept(locked.finish(study, answers[0], methods), probabilities)


def _write_sweeps(
    study: Study,
    settings: SweepSettings,
    grid: Grid,
    preprocessing: Preprocessing,
    models: Sequence[Swept],
) -> None:
    run = study.run
    parts = [model.table(grid, sweep) for sweep in grid.sweeps for model in models]
    table = pd.concat(parts, ignore_index=True)
    if (declined := table.probability.isna()).any():
        table["no_answer"] = np.where(declined, "no answer", "")
    thresholds = table[table.sweep == "threshold"].astype({"value": int})
    run.write_table(
        "sweep", thresholds.drop(columns="sweep").rename(columns={"value": "threshold_db"})
    )
    if len(grid.sweeps) > 1:
        run.write_table("perturbations", table[table.sweep != "threshold"])
    predictions = pd.concat([model.predictions for model in models], ignore_index=True)
    with run.timed("statistics"):
        summary = summarise_sweep(
            table, predictions, study.masses, settings, seed=settings.seed, marks=study.marks
        )
    run.write_json("robustness", summary)
    with run.timed("pictures"):
        if study.has_rf.any():
            run.write_table("rf_line", rf_line(study, int(study.has_rf.argmax())))
        if study.has_rf.all():
            run.write_table("emulation", emulation_table(study, grid, preprocessing, models[0]))
        save_flips(study, grid, preprocessing, models)
        save_sweep_pictures(run.path)
