"""One case, from its files to its rows and pictures."""

from base64 import b64encode
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from sonomatch.data.images.identity import check_one_breast, read_identity
from sonomatch.data.read_scan import read_scan
from sonomatch.data.source import ScanSource
from sonomatch.errors import InputError
from sonomatch.experiments.assess.case import Case, View
from sonomatch.experiments.assess.header import read_header
from sonomatch.findings.finding import Finding, findings_of
from sonomatch.findings.pictures import Mark, encoded, heat_map_picture, scan_picture
from sonomatch.findings.results_folder import ResultsFolder
from sonomatch.findings.row import Row
from sonomatch.findings.wording import assumed_prevalence, call_of
from sonomatch.imaging.display import Display
from sonomatch.imaging.field import Field
from sonomatch.imaging.scan import DOPPLER_SHARE, Scan
from sonomatch.models.features.feature_extractor import Runtime
from sonomatch.models.finder.finder import outline_source
from sonomatch.models.finder.ready_made import ready_made_finders
from sonomatch.models.saved.explain import evidence_map
from sonomatch.models.saved.model import NOT_FOUND, Mass, Model
from sonomatch.runs.digest import digest
from sonomatch.runs.hashed import file_digest

FRAMES_TRIED = 8
DECIMALS = 4
SIDES = {"L": "left", "R": "right"}
# What reading the image again takes, besides its path and outline.
REREAD = ("frame", "variable", "pixel_mm", "sampling_mhz", "pitch_mm")
COLOUR = "The image holds colour, as under Doppler or elastography. The model saw only its greys."
MISSED_HERE = "No mass was found in one view; the answer rests on the others."
LEFT_OUT = "One view could not be read; the answer rests on the others."


@dataclass(frozen=True)
class Examiner:
    """Thread-safe. `version` names the model and the code, so that no run mixes two of either."""

    model: Model
    runtime: Runtime
    folder: ResultsFolder
    version: str

    def __call__(self, case: Case) -> tuple[str, bool]:
        """The key of the case's record, and whether an earlier run had finished it."""
        key = digest(self.version, case, [_contents(view.source) for view in case.views])[:20]
        if not (finished := self.folder.is_finished(key)):
            self.folder.keep(key, self._rows(case, key))
        return key, finished

    def _rows(self, case: Case, key: str) -> list[Row]:
        rows, scans = zip(*(self._read(case, view) for view in case.views), strict=True)
        read = [(row, scan) for row, scan in zip(rows, scans, strict=True) if scan]
        unread = [row for row, scan in zip(rows, scans, strict=True) if not scan]
        if not read:
            return unread
        try:
            check_one_breast([Path(row.path) for row, _ in read])
            self.model.check_covariates(case.covariates)
        except InputError as error:
            return [row.model_copy(update={"notes": row.notes or [str(error)]}) for row in rows]
        mass = Mass([scan for _, scan in read], case.covariates)
        try:
            findings = findings_of(self.model, mass, self.runtime)
            for view, (row, scan) in enumerate(read):
                row.notes += [LEFT_OUT] * bool(unread)
                row.picture = self._picture(scan, view, findings, f"pictures/{key}-{view + 1}.jpg")
            results = [
                row
                for number, finding in enumerate(findings, 1)
                for row in self._mass_rows(finding, number, read, key)
            ]
        except InputError, OSError:
            raise  # A download that failed, or a full disk, is no fault of this image.
        except Exception as error:
            note = f"sonomatch failed on this image ({type(error).__name__}). Please report it."
            return [row.model_copy(update={"notes": [note], "picture": ""}) for row in rows]
        return results + unread

    def _read(self, case: Case, view: View) -> tuple[Row, Scan | None]:
        row = Row(image=view.name, patient=case.patient, lesion=case.lesion)
        if not (source := view.source):
            return row.model_copy(update={"notes": [view.problem]}), None
        row.path = str(source.image)
        try:
            header = read_header(Path(row.path))
            fields, row.frames = header.fields, header.frames
            row.patient = case.patient or fields["PatientID"]
            row.accession, row.study = fields["AccessionNumber"], fields["StudyInstanceUID"]
            date = fields["StudyDate"].replace(".", "")
            row.study_date = f"{date[:4]}-{date[4:6]}-{date[6:]}" if len(date) == 8 else date
            row.side = SIDES.get(read_identity(source.image).side, view.cells.get("side", ""))
            source = replace(source, near_field_mm=self.model.near_field_mm)
            if row.frames > 1 and source == _bare(source):
                tried = np.unique(np.linspace(0, row.frames - 1, FRAMES_TRIED).round().astype(int))
                source = max((replace(source, frame=int(n)) for n in tried), key=self._clearness)
                row.notes.append(
                    f"Of this loop's {row.frames} frames, counted from 0, frame {source.frame} "
                    f"was the likeliest to show a mass among {', '.join(map(str, tried))}."
                )
            scan = read_scan(source)
        except InputError as error:
            return row.model_copy(update={"notes": [str(error)]}), None
        row.digest, row.near_field_mm = file_digest(Path(row.path)), source.near_field_mm
        row.frame = source.frame if row.frames > 1 else None
        row.notes += [COLOUR] * (scan.colour_share > DOPPLER_SHARE)
        cells = {name: value for name in REREAD if (value := getattr(source, name)) is not None}
        row.manifest = {"patient": case.patient, "lesion": case.lesion, **cells}
        row.cells = dict(view.cells)
        return row, scan

    def _clearness(self, source: ScanSource) -> float:
        """The finder's score. Choosing the frame by its probability would inflate that."""
        finder = self.model.finder or ready_made_finders(self.runtime.folder).full
        return finder.search(Field.of(read_scan(source)), self.runtime)[0].score

    def _picture(self, scan: Scan, view: int, findings: list[Finding], name: str) -> str:
        marks = [
            Mark(number, finding.views[view].outline, measured.depth_mm)
            for number, finding in enumerate(findings, 1)
            if (measured := finding.measurements.get(view))
        ]
        return self.folder.write(name, encoded(scan_picture(scan, marks), "jpeg"))

    def _mass_rows(
        self, finding: Finding, number: int, read: list[tuple[Row, Scan]], key: str
    ) -> Iterator[Row]:
        model, prediction = self.model, finding.prediction
        common: dict[str, object] = {
            "model": model.name,
            "call": call_of(prediction),
            "threshold": prediction.threshold and round(prediction.threshold, DECIMALS),
        }
        first, layer = finding.mass.scans[0], ""
        if prediction.probability is not None:
            evidence = evidence_map(model, finding.mass, self.runtime)
            preprocessing = model.extractors[0].preprocessing
            heat_map = heat_map_picture(first, evidence, preprocessing)
            layer = self.folder.write(
                f"pictures/{key}-mass-{number}.png",
                Display(first).heat_layer(evidence, preprocessing),
            )
            common |= {
                "mass": number,
                "probability": round(prediction.probability, DECIMALS),
                "birads": finding.birads,
                "prevalence": assumed_prevalence(model),
                "descriptors": finding.descriptors,
                "heat_map": self.folder.write(
                    f"pictures/{key}-mass-{number}.jpg", encoded(heat_map, "jpeg")
                ),
            }
        for view, scan in finding.views.items():
            image, given = read[view]
            row = image.model_copy(update=common)
            row.notes = [*image.notes, *prediction.warnings]
            row.heat_layer = layer if scan is first else ""
            if scan.outline_kind == "missed" and prediction.no_answer != NOT_FOUND:
                row.notes += [MISSED_HERE] * (row.probability is not None)
            row.outline_source = "cropped" if scan.outline_kind == "none" else "none"
            if number > 1:  # The manifest's lesion, and its label, are those of the first mass.
                row.lesion, row.cells, row.manifest = "", {}, row.manifest | {"lesion": ""}
            if measured := finding.measurements[view]:
                mask = encoded(Image.fromarray(scan.outline.astype(np.uint8) * 255), "png")
                row = row.model_copy(update=asdict(measured))
                row.mass, row.mask = number, b64encode(mask).decode()
                row.outline = f"outlines/{key}-{view + 1}-{number}.png"
                if not self.folder.has(row.outline):  # The user may have corrected it.
                    self.folder.write(row.outline, mask)
                row.outline_source = outline_source(given.outline_kind, scan.outline_kind)
            yield row


def _bare(source: ScanSource) -> ScanSource:
    """An outline belongs to one frame, which only the user can name."""
    return replace(source, mask=None, box=None, point=None, frame=None, cropped=False)


def _contents(source: ScanSource | None) -> list[str]:
    files = (source.image, source.mask) if source else ()
    try:
        return [file_digest(file) for file in files if isinstance(file, Path)]
    except OSError:
        return []  # Reading it will say why.
