"""Each study's DICOM objects, in a folder of its own."""

import logging
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from PIL import Image
from pydicom import Dataset

from sonomatch.errors import InputError
from sonomatch.findings.dicom.secondary_capture import secondary_capture
from sonomatch.findings.dicom.segmentation import segmentation
from sonomatch.findings.dicom.structured_report import structured_report
from sonomatch.findings.dicom.study import SourceImage, Study, read_source
from sonomatch.findings.results_folder import ResultsFolder
from sonomatch.findings.row import Row
from sonomatch.models.saved.folder import model_digest
from sonomatch.models.saved.model import Model
from sonomatch.progress import say, track
from sonomatch.runs.digest import digest

# Its log and its warnings quote the names that it finds fault with.
logging.getLogger("highdicom").setLevel(logging.CRITICAL)


def export_studies(
    folder: ResultsFolder, keys: Sequence[str], model: Model, skipped: dict[Path, str]
) -> list[Path]:
    """The files written. An image that can't be referred to joins `skipped`, and stops no other."""
    studies: dict[str, dict[int, str]] = defaultdict(dict)
    for case, key in enumerate(keys, 1):
        for name in {row.study for row in folder.rows(key) if row.picture}:
            studies[name][case] = key
    if unlinked := studies.pop("", None):
        say(f"{len(unlinked):,} case(s) belong to no DICOM study, and so get no DICOM objects.")
    files = []
    for name, cases in track(studies.items(), "Writing DICOM"):
        rows = [row for case, key in cases.items() for row in folder.rows(key, case)]
        images = _sources([row for row in rows if row.picture and row.study == name], skipped)
        study = Study(digest(list(cases.values())), list(cases), model.name, model_digest(model))
        try:
            with warnings.catch_warnings(action="ignore"):
                objects = dict(_objects(study, images, folder)) if images else {}
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            reason = f"has no DICOM objects: its study's header is faulty ({type(error).__name__})"
            skipped |= {Path(image.rows[0].image): reason for image in images}
            continue
        for file_name, dataset in objects.items():
            path = f"dicom/case-{min(cases):04}/{file_name}.dcm"
            with folder.writing(path) as file:
                dataset.save_as(file, enforce_file_format=True)
            files.append(folder.path / path)
    return files


def _sources(rows: Sequence[Row], skipped: dict[Path, str]) -> list[SourceImage]:
    frames: dict[tuple[str, int | None], list[Row]] = defaultdict(list)
    for row in rows:
        frames[row.path, row.frame].append(row)
    images: list[SourceImage] = []
    owners: dict[str, str] = {}
    for (path, _), own in frames.items():
        try:
            header = read_source(Path(path))
            if owners.setdefault(header.SOPInstanceUID, path) != path:
                raise InputError("another file has the same SOPInstanceUID")
            if images and header.PatientID != images[0].header.PatientID:
                raise InputError("another patient has the same StudyInstanceUID")
            images.append(SourceImage(header, own))
        except InputError as error:
            skipped[Path(own[0].image)] = f"has no DICOM objects: {error}"
    return images


def _objects(
    study: Study, images: Sequence[SourceImage], folder: ResultsFolder
) -> Iterator[tuple[str, Dataset]]:
    segmentations = {}
    for number, image in enumerate([each for each in images if each.outlined], 1):
        segmentations[image] = segmentation(study, image, number)
        yield f"seg-{number}", segmentations[image]
    yield "sr", structured_report(study, images, segmentations)
    pictures = {row.picture: image for image in images for row in image.rows}
    for number, (name, image) in enumerate(pictures.items(), 1):
        own = SourceImage(image.header, [row for row in image.rows if row.picture == name])
        with Image.open(folder.path / name) as scan:
            yield f"sc-{number}", secondary_capture(study, own, scan, number)
