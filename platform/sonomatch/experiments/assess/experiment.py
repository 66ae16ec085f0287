"""Assess scans that have no labels, and write what a radiologist needs of them."""

import os
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from sonomatch.cluster.options import ClusterOptions
from sonomatch.cluster.paths import output_path
from sonomatch.cluster.threads import map_on_threads
from sonomatch.cluster.trial import source_digest
from sonomatch.errors import InputError
from sonomatch.experiments.assess import tables
from sonomatch.experiments.assess.examine import Examiner
from sonomatch.experiments.assess.inputs import read_inputs
from sonomatch.experiments.assess.settings import AssessSettings
from sonomatch.findings.case_sheets import case_sheets
from sonomatch.findings.descriptors import PACKAGED_HEADS
from sonomatch.findings.results_folder import ResultsFolder
from sonomatch.findings.row import Row
from sonomatch.models.features.feature_extractor import Runtime
from sonomatch.models.saved.folder import PRETRAINED, load_model, model_digest
from sonomatch.models.saved.model import Model
from sonomatch.runs.digest import digest
from sonomatch.runs.formulas import unescape
from sonomatch.runs.hashed import file_digest

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Assessment:
    """What `assess` returns.

    Attributes:
        folder: where the results are.
        cases: how many there were.
        resumed: how many of them an earlier run had finished.
        calls: how many masses got each call; likewise images with none, or unreadable.
        skipped: the reason for each file that was passed over.
        dicom_files: those that were written.

    Example:
        >>> results = assess("scans/", "results").table()
        >>> results[results.call == "above the biopsy threshold"]
    """

    folder: Path
    cases: int
    resumed: int
    calls: dict[str, int]
    skipped: dict[Path, str]
    dicom_files: list[Path]

    def table(self) -> pd.DataFrame:
        """results.csv, with ids and categories as text."""
        import pandas as pd

        texts = ["image", "patient", "accession", "lesion", "birads"]
        table = pd.read_csv(
            self.folder / "results.csv",
            dtype=dict.fromkeys(texts, str),
            keep_default_na=False,
            na_values=[""],
        )
        table[texts] = table[texts].map(unescape, na_action="ignore")
        return table


def assess(
    paths: str | Path | Sequence[str | Path],
    out: str | Path,
    model: str | Path | Model = PRETRAINED,
    settings: AssessSettings | None = None,
    cluster: ClusterOptions | None = None,
) -> Assessment:
    """Find, measure, describe and classify each mass. docs/assess.md describes the results.

    Args:
        paths: folders, scans or manifests. A manifest needs no labels.
        out: a new folder, or that of an earlier call, which is then resumed.
        model: a folder, "pretrained", or a model from `load_model`.
        settings: whether to write DICOM objects, and how to read the inputs.
        cluster: run the cases as Ray trials. Without it no Ray is started.

    Example:
        >>> assess("scans/", "results").calls
        {'below the biopsy threshold': 19, 'above the biopsy threshold': 9, 'no mass found': 2}
    """
    settings, folder = settings or AssessSettings(), ResultsFolder(output_path(out))
    if settings.dicom and not find_spec("highdicom"):
        raise InputError(
            "--dicom needs highdicom, which is not installed. Run `pip install '.[dicom]'` in "
            "sonomatch's folder; that needs a C++ compiler."
        )
    folder.check()
    model = model if isinstance(model, Model) else load_model(model)
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    inputs = read_inputs([Path(path).expanduser() for path in given], model, settings)
    version = digest(model_digest(model), source_digest("sonomatch"), file_digest(PACKAGED_HEADS))
    examiner = Examiner(model, Runtime(), folder, version)
    with folder.held():
        if cluster:
            from sonomatch.experiments.assess.on_cluster import examine_on_cluster

            done = examine_on_cluster(inputs.cases, examiner, cluster)
        else:
            done = map_on_threads(examiner, inputs.cases, "Assessing")
        keys, skipped, files = [key for key, _ in done], inputs.skipped, []
        calls = _write_results(folder, keys, model)
        # Objects of an earlier run might otherwise be sent to a PACS with these results.
        shutil.rmtree(folder.path / "dicom", ignore_errors=True)
        if settings.dicom:
            from sonomatch.experiments.assess.dicom_export import export_studies

            files = export_studies(folder, keys, model, skipped)
        reasons = ({"file": str(file), "reason": reason} for file, reason in skipped.items())
        folder.write_csv("skipped.csv", ("file", "reason"), reasons)
    return Assessment(folder.path, len(keys), sum(old for _, old in done), calls, skipped, files)


def _write_results(folder: ResultsFolder, keys: Sequence[str], model: Model) -> dict[str, int]:
    """Each output reads the records anew, so that no more than a case is ever in memory."""

    def cases() -> Iterator[list[Row]]:
        return (folder.rows(key, case) for case, key in enumerate(keys, 1))

    def rows() -> Iterator[Row]:
        return (row for case in cases() for row in case)

    calls: Counter[str] = Counter()
    columns = dict.fromkeys(tables.MANIFEST)
    for case in cases():
        calls.update({row.mass or -view: row.call for view, row in enumerate(case)}.values())
        columns |= dict.fromkeys(key for row in case for key in (*row.manifest, *row.cells))
    folder.write_csv("results.csv", tables.result_columns(), map(tables.cells_of, rows()))
    tables.write_workbook(folder, "results.xlsx", rows())
    readable = (tables.manifest_cells(row, folder.path) for row in rows() if row.picture)
    folder.write_csv("manifest.csv", list(columns), readable)
    counted = dict(calls.most_common())
    with folder.writing("cases.html") as file:
        pieces = case_sheets(cases(), counted, model)
        file.writelines(piece.encode(errors="replace") for piece in pieces)
    return counted
