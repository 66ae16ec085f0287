"""Cases as Tune trials, for a cluster whose nodes see the scans and the results' folder."""

import os
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import batched
from pathlib import Path
from typing import Any

from sonomatch.cluster.options import ClusterOptions
from sonomatch.cluster.session import open_session
from sonomatch.cluster.trial import TrialContext
from sonomatch.errors import InputError
from sonomatch.experiments.assess.case import Case
from sonomatch.experiments.assess.examine import Examiner
from sonomatch.experiments.features import runtime_of
from sonomatch.findings.results_folder import WORK, ResultsFolder
from sonomatch.models.saved.folder import load_model, save_model

CASES_PER_TRIAL = 16
_model_at = lru_cache(maxsize=1)(load_model)


@dataclass(frozen=True)
class _Batch:
    cases: tuple[Case, ...]
    folder: ResultsFolder
    version: str

    @property
    def params(self) -> dict[str, Any]:
        return {"cases": len(self.cases)}


def examine_on_cluster(
    cases: Sequence[Case], examiner: Examiner, cluster: ClusterOptions
) -> list[tuple[str, bool]]:
    """What `examiner` gives for each case."""
    with open_session(cluster, key=uuid.uuid4().hex) as session:
        save_model(examiner.model, session.work / "model")
        trials = {
            f"assess-{number}": _Batch(part, examiner.folder, examiner.version)
            for number, part in enumerate(batched(cases, CASES_PER_TRIAL, strict=False))
        }
        results = session.run(_examine, trials, description="Assessing", network=True)
    return [(key, finished) for result in results.values() for key, finished in result["cases"]]


def _examine(batch: _Batch, context: TrialContext) -> dict[str, Any]:
    images = [view.source.image for case in batch.cases for view in case.views if view.source]
    for path in (batch.folder.path / WORK, *(Path(str(image)).parent for image in images)):
        if not path.is_dir():
            raise InputError(
                f"The node {os.uname().nodename} does not see {path}. Keep the scans and --out in "
                "folders that every node sees at the same path."
            )
    model = _model_at(context.work / "model")
    examiner = Examiner(model, runtime_of(context), batch.folder, batch.version)
    return {"cases": [list(examiner(case)) for case in batch.cases]}
