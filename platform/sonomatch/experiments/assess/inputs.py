"""From the paths that were given to cases: which files are scans, outlines, or neither."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sonomatch.data.files import ARRAYS, PICTURES
from sonomatch.data.source import ScanSource
from sonomatch.errors import InputError
from sonomatch.experiments.assess.case import Case, View
from sonomatch.experiments.assess.header import Header, read_header
from sonomatch.experiments.assess.settings import AssessSettings
from sonomatch.findings.results_folder import WORK
from sonomatch.findings.wording import MANUFACTURER
from sonomatch.models.saved.model import Model
from sonomatch.progress import say, track

TABLES = (".csv", ".tsv", ".xlsx", ".xls", ".ods")
SIGNS_OF_A_SET = (*TABLES, ".mat", "_mask.png")
# A file named like this was meant as a scan, whatever it holds. Exports often have no extension.
SCAN_SUFFIX = re.compile(
    r"(\.(\d+|dcm|dicom|ima|png|jpe?g|bmp|tiff?|gif|webp|heic|avi|mp4|mov|wmv))?"
)
NOT_ULTRASOUND = ("MG", "MR", "CT", "CR", "DX", "PT", "NM", "XA", "RF", "SM")

# The model answers for other organs too. Breasts go under many names, such as SMALLPARTS.
OTHER_ORGANS = (
    *("ABDOMEN", "ABDOMENPELVIS", "AORTA", "BLADDER", "CAROTID", "GALLBLADDER", "HEART", "KIDNEY"),
    *("LIVER", "NECK", "OVARY", "PANCREAS", "PELVIS", "PROSTATE", "SCROTUM", "SPLEEN", "TESTIS"),
    *("THYROID", "UTERUS"),
)


@dataclass
class Inputs:
    """`skipped` gives the reason for each file that is neither a case's scan nor its outline."""

    cases: list[Case] = field(default_factory=list)
    skipped: dict[Path, str] = field(default_factory=dict)


def read_inputs(paths: Sequence[Path], model: Model, settings: AssessSettings) -> Inputs:
    """Cases in the order of `paths`, those of manifests first. No file is taken twice."""
    if not paths:
        raise InputError("Expected a folder, a scan or a manifest, found none.")
    if absent := [path for path in paths if not os.path.lexists(path)]:
        raise InputError(f"{absent[0]}: expected a file or a folder, found none. Check the path.")
    inputs = Inputs()
    loose: dict[str, Path] = {}  # By their real paths.
    covered: dict[str, Path] = {}
    for path in {os.path.realpath(path): path for path in paths}.values():
        path = path.parent if path.name.upper() == "DICOMDIR" else path
        files = {os.path.realpath(file): file for file in _files(path, set())}
        if _is_listing(path, files.values()):
            from sonomatch.experiments.assess.manifest_cases import manifest_cases

            inputs.cases += manifest_cases(path, model, settings)
            covered |= files if path.is_dir() else {}
        else:
            loose |= files
    sources = [view.source for case in inputs.cases for view in case.views if view.source]
    listed = {str(file) for source in sources for file in (source.image, source.mask)}
    for real, path in covered.items():
        if real not in listed and real not in loose and path.suffix.lower() not in TABLES:
            inputs.skipped[path] = "is not in its folder's manifest or public set"
    unlisted = [path for real, path in loose.items() if real not in listed]
    _sort_out(unlisted, set(paths), inputs, settings)
    if not inputs.cases:
        others = [f"{path}, which {reason}" for path, reason in inputs.skipped.items()]
        raise InputError(
            f"{paths[0]}: expected pictures or DICOM images, found "
            f"{f'only files such as {others[0]}' if others else 'no file'}. Check the path, and "
            "unpack any archive."
        )
    return inputs


def _is_listing(path: Path, files: Iterable[Path]) -> bool:
    """A manifest, or a folder that other commands would take as `--data`."""
    if not path.is_dir():
        return path.suffix.lower() in TABLES
    if not any(file.name.lower().endswith(SIGNS_OF_A_SET) for file in files):
        return False  # Which spares importing pandas.
    from sonomatch.data.layouts.recognise import LAYOUTS, MANIFESTS

    found = any((path / name).is_file() for name in MANIFESTS)
    # A layout also finds its set among other folders, whose scans must not be passed over.
    marks = [mark for layout in LAYOUTS if (mark := layout.find(path))]
    if found := found or any(path.absolute() in (m.absolute(), m.absolute().parent) for m in marks):
        say(f"{path} is a data set, so its own list says which files are assessed.")
    return found


def _files(path: Path, seen: set[str]) -> Iterator[Path]:
    """IM2 comes before IM10. Hidden files, and the results of `assess` itself, are left out."""
    if not path.is_dir():
        yield path
    elif (real := os.path.realpath(path)) not in seen:
        seen.add(real)
        try:
            children = sorted(path.iterdir(), key=lambda child: _natural(child.name))
        except OSError:
            yield path  # It gets a row.
            return
        for child in children:
            if not child.name.startswith((".", "__MACOSX")) and not (child / WORK).is_dir():
                yield from _files(child, seen)


def _natural(name: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name.casefold())


def _sort_out(
    files: Sequence[Path], named: set[Path], inputs: Inputs, settings: AssessSettings
) -> None:
    scans: dict[Path, Header] = {}
    others: dict[Path, Header] = {}
    problems = {}
    for path in track(files, "Listing files"):
        meant = bool(SCAN_SUFFIX.fullmatch(path.suffix.lower()))
        try:
            header = read_header(path)
        except InputError as error:
            if meant or path in named:
                problems[path] = str(error)
            else:
                inputs.skipped[path] = "can't be read, and is not named like a scan"
            continue
        modality = header.fields["Modality"].upper()
        if header.kind == "other DICOM":
            inputs.skipped[path] = "is a DICOM index, report or other object without an image"
        elif header.kind == "DICOM" and header.fields["Manufacturer"] == MANUFACTURER:
            inputs.skipped[path] = "is a picture of earlier results"
        elif modality in NOT_ULTRASOUND:
            problems[path] = f"{path}: Expected ultrasound, found the DICOM modality {modality}."
        elif (organ := header.fields["BodyPartExamined"].upper()) in OTHER_ORGANS:
            problems[path] = (
                f"{path}: Expected a breast, found the body part {organ} in its header. If that "
                "is wrong, list the image in a manifest."
            )
        elif header.kind in ("DICOM", *PICTURES, *ARRAYS) or (meant and header.kind != "SEG"):
            scans[path] = header
        else:
            others[path] = header
    drawn: dict[Path, list[ScanSource]] = {}
    if len(files) > 1:
        from sonomatch.experiments.assess.given_outlines import given_outlines

        drawn = given_outlines(scans, others, inputs.skipped)
    elif others:
        inputs.skipped |= dict.fromkeys(others, "is no scan")
    for path in files:
        if path in problems:
            inputs.cases.append(Case((View(str(path), problem=problems[path]),)))
        elif path in scans:
            sources = drawn.get(path) or [ScanSource(path.absolute(), cropped=settings.cropped)]
            inputs.cases += [Case((View(str(path), source),)) for source in sources]
