"""Where an experiment's trials run. None of this changes its results."""

import pkgutil
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from sonomatch.cluster.paths import output_path


class ClusterOptions(BaseModel):
    """Where trials run, and who is told of them. Each field is also a flag.

    Args:
        address: the Ray cluster to join. By default a private Ray starts on this machine.
        storage: a folder that every node sees at the same path.
        gpus_per_trial: for each trial that runs a network; 0 keeps to CPUs.
        cpus_per_trial: CPUs, and so threads, for each trial.
        tensorboard: a folder for Tune's logs of each trial's settings and scores.
        callbacks: `ray.tune.Callback` objects, or their classes' names as "module:Class".

    Example:
        >>> cluster = ClusterOptions(cpus_per_trial=2, tensorboard="logs")
        >>> run = train("manifest.csv", "runs/mine", cluster=cluster)
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    address: str | None = Field(
        default=None,
        description="The Ray cluster to join, as HOST:PORT or auto. Default: the cluster that "
        "submitted the job, else RAY_ADDRESS, else a private Ray on this machine.",
    )
    storage: Path | None = Field(
        default=None,
        description="A folder that every node sees at the same path; needed on several nodes. "
        "Default: SONOMATCH_STORAGE, else the cache.",
    )
    gpus_per_trial: float | None = Field(
        default=None,
        ge=0,
        description="GPUs for each trial that runs a network, whole or a fraction such as 0.5. "
        "Default: 1 if the cluster has or can add a GPU that TensorFlow can use, else 0.",
    )
    cpus_per_trial: int | None = Field(
        default=None, ge=1, description="CPUs, and so threads, for each trial. Default: 1."
    )
    tensorboard: Path | None = Field(
        default=None, description="Log each trial's settings and scores here, for TensorBoard."
    )
    callbacks: tuple[str | Any, ...] = Field(
        default=(), description="A Ray Tune callback's class, as module:Class; repeat the flag."
    )

    @property
    def needs_ray(self) -> bool:
        return bool(self.model_dump(exclude={"storage"}, exclude_defaults=True))

    @field_validator("tensorboard")
    @classmethod
    def _absolute(cls, folder: Path | None) -> Path | None:
        return folder and output_path(folder)

    @field_validator("callbacks")
    @classmethod
    def _as_objects(cls, given: tuple[Any, ...]) -> tuple[Any, ...]:
        try:
            found = [pkgutil.resolve_name(c)() if isinstance(c, str) else c for c in given]
        except (ImportError, AttributeError, TypeError) as error:
            raise ValueError(f"expected module:Class, importable here ({error})") from error
        if any(isinstance(c, type) or not hasattr(c, "on_trial_result") for c in found):
            raise ValueError("expected instances of ray.tune.Callback")
        return tuple(found)

    @field_validator("gpus_per_trial")
    @classmethod
    def _whole_above_one(cls, gpus: float | None) -> float | None:
        if gpus and gpus > 1 and not gpus.is_integer():
            raise ValueError("must be a whole number or a fraction below 1")
        return gpus
