"""A model in the dashboard's own process. Nothing else in the dashboard may load one."""

from functools import lru_cache
from pathlib import Path

from sonomatch.experiments.predict import predict
from sonomatch.models.saved.folder import load_model, model_digest
from sonomatch_dashboard.trying.question import Question, Reply


class LocalModel:
    def __init__(self, name: str, path: Path | str) -> None:
        self.model = load_model(path)
        self.name, self.fingerprint = name, model_digest(self.model)
        self.covariates = list(self.model.covariates)

    def ask(self, question: Question) -> Reply:
        return Reply.model_validate(
            predict(
                self.model,
                question.source(),
                covariates=question.covariates,
                explain=question.sweep,
                overlay=True,
            )
        )


@lru_cache(maxsize=2)
def local_model(name: str, path: Path | str, started: str = "") -> LocalModel:
    """`started` tells a run from a later one in the same folder."""
    return LocalModel(name, path)
