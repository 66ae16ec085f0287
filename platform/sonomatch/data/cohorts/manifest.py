"""From a manifest's rows to entries. Public layouts are read through the same rows."""

import math
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import Any

import pandas as pd

from sonomatch.data.cohorts.columns import FILES, IDS, KNOWN, SCALES, check_columns, standard_names
from sonomatch.data.cohorts.invented_ids import unnamed_mass, unnamed_patient
from sonomatch.data.cohorts.listing import Entry, Exclusion, Listing, Place, Problems
from sonomatch.data.cohorts.numbers import check_numbers
from sonomatch.data.cohorts.options import DataOptions
from sonomatch.data.source import ScanSource, parse_box, parse_point
from sonomatch.data.tables.cells import (
    column_key,
    has_decimal_commas,
    has_words,
    is_missing,
    parse_id,
    parse_level,
    parse_number,
)
from sonomatch.data.tables.labels import CLASSES, Labels
from sonomatch.data.tables.long_table import widen
from sonomatch.data.tables.missing_codes import without_codes
from sonomatch.data.tables.ratings import rating_parser
from sonomatch.data.tables.read_table import DATA_FRAME, read_table
from sonomatch.errors import InputError
from sonomatch.runs.formulas import unescape
from sonomatch.stats.reading import is_reader

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
LEFT_OUT = {"normal": "normal: there is no mass", "exclude": "its label is excluded by the map"}
SIMULATED = "simulated.json"


def read_manifest(path: Path) -> Listing:
    folder = path.absolute().parent
    name = (folder.resolve().name or path.stem) if path.stem.lower() == "manifest" else path.stem
    table = _standard(read_table(path, expect=KNOWN), path)
    simulated = (folder / SIMULATED).is_file() or _lists_simulated_images(table, folder)
    return Listing("simulated" if simulated else name, path, folder, table, simulated=simulated)


def read_data_frame(frame: pd.DataFrame) -> Listing:
    """Its relative paths start at the working directory."""
    table, folder = _standard(read_table(frame), DATA_FRAME), Path.cwd()
    simulated = _lists_simulated_images(table, folder)
    name = "simulated" if simulated else str(DATA_FRAME)
    return Listing(name, DATA_FRAME, folder, table, simulated=simulated)


def _lists_simulated_images(table: pd.DataFrame, folder: Path) -> bool:
    """So that the mark reaches a manifest that `data import`, `assess` or the user wrote."""
    sets = {(folder / image).parent.parent for image in table.get("image", ())}
    return any(os.path.isfile(path / SIMULATED) for path in sets)  # noqa: PTH113  As below.


def _standard(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    return standard_names(table, path).map(unescape)  # `data import` writes - as '-.


def parse_rows(
    listing: Listing,
    options: DataOptions,
    problems: Problems,
    prefix: str,
    pseudonyms: dict[str, str],
) -> tuple[list[Entry], list[Exclusion]]:
    """The rows that can be read, and those left out.

    `prefix` keeps sets' ids apart. `pseudonyms` numbers the patients of DICOM headers, across sets.
    """
    check_columns(listing, options)
    measured = [key for key in listing.table if key not in (*IDS, *FILES, "label", "split")]
    table = widen(
        without_codes(listing.table, options.missing, measured),
        listing.file,
        [key for key in (*IDS, *FILES) if key in listing.table],
        needed=[*KNOWN, *map(column_key, (*options.subgroup, *options.covariates))],
        label_map=options.map,
    )
    listing = replace(listing, table=table)
    listing.findings += check_numbers(listing, options, problems)
    labels = Labels(listing.table["label"], options.map)
    parser = RowParser(listing, options, problems, prefix, pseudonyms)
    entries: list[Entry] = []
    excluded = []
    seen = set()
    for number, row in zip(listing.table.index, listing.table.to_dict("records"), strict=True):
        place = Place(listing.file, listing.unit, number)
        try:
            meaning = labels.meaning(row["label"])
        except InputError as error:
            problems.add(f"Column label: {error}", place)
            meaning = ""
        if reason := LEFT_OUT.get(meaning):
            patient = row.get("patient") and prefix + row["patient"]
            excluded.append(
                Exclusion(listing.name, place.table_row, row["image"], patient or "", "", reason)
            )
        elif entry := parser.parse(place, row, CLASSES.get(meaning, -1)):
            key = entry.source, entry.mass, entry.label, str(entry.values)
            if key in seen:
                excluded.append(entry.exclude(f"repeats an earlier {listing.unit}"))
            else:
                entries.append(entry)
            seen.add(key)
    return _name_lesions(entries, prefix), excluded


def _name_lesions(entries: list[Entry], prefix: str) -> list[Entry]:
    """Name each row that has no lesion after its patient: a file's name might hold a person's."""
    rows = Counter(entry.patient for entry in entries)
    taken = {entry.mass for entry in entries}
    serial: Counter[str] = Counter()
    named = []
    for entry in entries:
        stem = prefix + entry.patient.removeprefix(prefix)
        lesion = entry.lesion or (stem if rows[entry.patient] == 1 else "")
        while not lesion:
            serial[stem] += 1
            lesion = prefix + unnamed_mass(serial[stem], stem.removeprefix(prefix))
            lesion = "" if (entry.patient, lesion) in taken else lesion
        named.append(replace(entry, lesion=lesion))
    return named


@dataclass
class RowParser:
    listing: Listing
    options: DataOptions
    problems: Problems
    prefix: str
    pseudonyms: dict[str, str]

    def __post_init__(self) -> None:
        table = self.listing.table
        self.typed_ids = "patient" in table and (table["patient"] != "").any()
        numeric = [k for k in (*SCALES, *map(column_key, self.options.covariates)) if k in table]
        self.decimal_comma = any(has_decimal_commas(table[key]) for key in numeric)
        self.stated_patients: dict[object, str] = {}
        self.readers = {
            key: rating_parser(key, self.options.map) for key in table if is_reader(key)
        }
        subgroups = map(column_key, self.options.subgroup)
        self.worded = {key for key in subgroups if has_words(table.get(key, ()))}

    def parse(self, place: Place, row: dict[str, str], label: int) -> Entry | None:
        """Report every fault. A row whose files are there is kept, so that they are checked too."""

        def cell(key: str, parse: Callable[[str], Any], default: Any = None) -> Any:
            try:
                return parse(row.get(key, ""))
            except InputError as error:
                self.problems.add(f"Column {key}: {error}", place)
                return default

        values = {key: cell(key, parse, "") for key, parse in self.readers.items()}
        if "split" in row:
            values["split"] = cell("split", _split, "")
        for name in self.options.subgroup:
            key = column_key(name)
            if key in row or key == "dataset":  # Else it is the size, which is measured later.
                text = row.get(key, self.listing.name)
                values[name] = values.get(key, parse_level(text, worded=key in self.worded))
        for name in self.options.covariates:
            values[name] = cell(column_key(name), self._number, math.nan)
        scales = {key: cell(key, self._scale) for key in SCALES}
        frame, image = cell("frame", _frame), cell("image", self._file)
        mask = None if is_missing(row.get("mask", "")) else cell("mask", self._file, False)
        box = None if is_missing(row.get("box", "")) else cell("box", parse_box, False)
        point = None if is_missing(row.get("point", "")) else cell("point", parse_point, False)
        if not image or False in (mask, box, point):
            return None
        source = ScanSource(
            image,
            mask,
            None if mask else box,
            frame=frame,
            variable=row.get("variable") or None,
            mask_variable=row.get("mask_variable") or None,
            mask_label=row.get("mask_label") or None,
            mask_orientation=row.get("mask_orientation") or None,
            near_field_mm=self.options.near_field_mm,
            cropped=self.options.cropped and not (mask or box or point),
            point=None if mask or box else point,
            **scales,
        )
        lesion = cell("lesion", parse_id, "")
        lesion = "" if is_missing(lesion) else self.prefix + lesion
        patient = cell("patient", lambda text: self._patient(text, image, source, lesion), "")
        cells = {key: text for key, text in row.items() if key not in KNOWN and not is_reader(key)}
        name = ":".join(filter(None, (row["image"], source.variable)))
        return Entry(place, self.listing.name, name, source, patient, lesion, label, values, cells)

    def _patient(self, text: str, image: Path, source: ScanSource, lesion: str) -> str:
        if not is_missing(text) or (text.isalpha() and len(text) == 2):  # Initials can spell NA.
            return self.prefix + parse_id(text)
        # Pseudonyms beside typed ids could be one person under two names.
        if not self.typed_ids and (digest := _header_digest(image)):
            # A serial number, since a digest of a short id can be undone by trying every id.
            name = unnamed_patient(len(self.pseudonyms) + 1, from_header=True)
            return self.pseudonyms.setdefault(digest, name)
        if self.options.one_image_per_patient:
            name = self.prefix + unnamed_patient(len(self.stated_patients) + 1)
            return self.stated_patients.setdefault(lesion or (image, source.variable), name)
        raise InputError(
            "Expected the patient's id, found none. Without it one patient could be both trained "
            "and tested on. Give ids in a column named patient, or state "
            "--one-image-per-patient if no one appears twice."
        )

    def _file(self, text: str) -> Path:
        if not text:
            raise InputError("Expected a file, found an empty cell.")
        written = text.strip('"').replace("\\", "/")
        path = self.listing.folder / os.path.expanduser(written)  # noqa: PTH111  Path's can raise.
        if os.path.isfile(path):  # noqa: PTH113  Path's raises on a name that is too long.
            return path.resolve()
        if PureWindowsPath(written).drive and os.name != "nt":
            raise InputError(
                f"{text} is on a Windows drive, which this machine lacks. Write the path relative "
                "to the manifest."
            )
        raise InputError(f"Expected the file {text}, but {path} does not exist or is not a file.")

    def _number(self, text: str) -> float:
        return parse_number(text, decimal_comma=self.decimal_comma)

    def _scale(self, text: str) -> float | None:
        value = self._number(text)
        if value <= 0:
            raise InputError(f"Expected a number above 0, found {text}. Leave it empty if unknown.")
        return None if math.isnan(value) else value


def _header_digest(image: Path) -> str | None:
    from sonomatch.data.images.dicom import patient_pseudonym  # pydicom is slow to import.

    return patient_pseudonym(image)


def _frame(text: str) -> int | None:
    value = parse_number(text)
    if math.isnan(value):
        return None
    if value < 0 or not value.is_integer():
        raise InputError(f"Expected a whole number that is not negative, found {text}.")
    return int(value)


def _split(text: str) -> str:
    if text.casefold() not in SPLITS:
        raise InputError(f"Expected train, validation or test, found {text!r}.")
    return SPLITS[text.casefold()]
