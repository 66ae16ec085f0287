"""A locked model, at its locked threshold, on other patients."""

from pathlib import Path

from sonomatch.cluster.options import ClusterOptions
from sonomatch.experiments.locked import LockedModel
from sonomatch.experiments.settings import StudySettings
from sonomatch.experiments.study import Data, open_study
from sonomatch.runs.run import Run


def evaluate(
    model: str | Path,
    data: Data,
    out: str | Path,
    settings: StudySettings | None = None,
    cluster: ClusterOptions | None = None,
    *,
    heat_maps: bool = False,
) -> Run:
    """Score a saved model, at its locked threshold, on patients that it was not trained on.

    Args:
        model: a model folder, a run folder or "pretrained".
        data: anything that `load_cohort` takes, or a `Cohort`. With a split, only its test
            patients are scored. Rows without an outline get a found one.
        out: the run folder.
        cluster: without options or a cluster to join, no Ray is started.
        heat_maps: also draw each mass's heat map, for the dashboard and the report.

    Example:
        >>> run = evaluate("pretrained", "hospital/manifest.csv", "runs/outside")
        >>> print(run.json("metrics")["conclusion"])
    """
    locked = LockedModel.open(model)
    settings = locked.adapt(settings or StudySettings())
    with open_study(
        "evaluate",
        data,
        out,
        settings,
        cluster,
        plan=lambda cohort: [locked.plan(cohort, settings.covariates)],
        preprocessing=locked.model.extractors[0].preprocessing,
        depends_on={"model": locked.digest},
        in_process=True,
        **locked.outlining,
    ) as study:
        locked = locked.shared(study)
        with study.run.timed("features"):
            (predictions,) = locked.predict(study)
        locked.finish(study, predictions, heat_maps=heat_maps)
    return Run.open(study.run.path)
