"""Every experiment, small, on a simulated cohort."""

from pathlib import Path

from sonomatch.cluster.paths import output_path
from sonomatch.cluster.session import keep_workers
from sonomatch.data.simulation.simulate import simulate
from sonomatch.experiments.finetune.experiment import finetune
from sonomatch.experiments.finetune.settings import BRIEF, FinetuneSettings
from sonomatch.experiments.svm.experiment import svm
from sonomatch.experiments.svm.settings import SvmSettings
from sonomatch.experiments.sweep.experiment import sweep
from sonomatch.experiments.sweep.settings import SweepSettings
from sonomatch.experiments.train.experiment import train
from sonomatch.experiments.train.settings import TrainSettings
from sonomatch.imaging.preprocessing import Preprocessing
from sonomatch.models.backbones import get_backbone
from sonomatch.progress import say
from sonomatch.report.export import write_report


def demo(out: str | Path, *, backbone: str = "resnet18", masses: int = 40) -> Path:
    """Write the cohort, four runs and a report into `out`. Returns the report."""
    get_backbone(backbone)
    out = output_path(Path(out))
    cohort = simulate(out / "cohort", masses=masses)
    two_views = Preprocessing(shifts_px=(0,))
    runs = [out / name for name in ("finetune", "svm", "sweep", "train")]
    tuning = FinetuneSettings(backbone=backbone, **BRIEF)
    grid = SvmSettings(backbone=(backbone,), matching_layer=runs[0], preprocessing=two_views)
    thresholds = SweepSettings(
        backbone=(backbone,),
        threshold_db=(45, 48, 52, 55),
        gain_db=(),
        gamma=(0.8, 1.25),
        jitters=0,
    )
    with keep_workers():
        say("\n1/4 Fine-tuning with and without the matching layer")
        finetune(cohort, runs[0], tuning)
        say("\n2/4 Neural features and the SVM grid")
        svm(cohort, runs[1], grid)
        say("\n3/4 The reconstruction-threshold sweep")
        sweep(cohort, runs[2], thresholds)
        say("\n4/4 The recommended model, with one network")
        train(cohort, runs[3], TrainSettings(backbone=(backbone,), folds=5))
    return write_report(runs, out / "report.html")
