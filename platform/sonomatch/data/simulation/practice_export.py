"""A simulated hospital export, on which to practise `data import` and all that follows it."""

from pathlib import Path

import cv2
import numpy as np
import pydicom
import xlsxwriter
from PIL import Image, ImageDraw, ImageFont
from pydicom.uid import ExplicitVRLittleEndian, UltrasoundImageStorage, generate_uid

from sonomatch.data.images.dicom_geometry import CENTIMETRES, SPATIAL_2D
from sonomatch.data.simulation.phantom import DEPTH_MM, WIDTH_MM, scan_mass
from sonomatch.data.simulation.simulate import SEPARATION, draw_mass, draw_ratings, prepare_folder
from sonomatch.imaging.bmode import envelope, log_compress, reconstruct
from sonomatch.progress import track

TABLE = "pathology.xlsx"
HEADER = ("Accession No", "Side", "Histology", "BI-RADS", "Split")
HISTOLOGY = ("Fibroadenoma", "IDC")  # Benign and malignant, in a pathologist's words.
PIXEL_MM, BANNER_PX = 0.08, 32
ROWS, COLUMNS = round(DEPTH_MM / PIXEL_MM), round(WIDTH_MM / PIXEL_MM)
TRAIN_SHARE = 0.6
WITHOUT_OUTLINE = 3  # One mass in this many.


def simulate_export(out: str | Path, *, masses: int = 60, seed: int = 0) -> Path:
    """Write dicom/, outlines/ and pathology.xlsx to the folder `out`, as a hospital might.

    Half the masses are malignant, and each has one image and a patient of its own. As in a real
    export, some have no outline, and one further image has no row in the table.

    Args:
        masses: how many have a diagnosis.
        seed: the same seed gives the same images.

    Example:
        >>> sorted(path.name for path in simulate_export("practice", masses=4).iterdir())
        ['dicom', 'outlines', 'pathology.xlsx', 'simulated.json']
    """
    out = Path(out)
    prepare_folder(out, masses, seed, folders=("dicom", "outlines"), last=TABLE)
    rng = np.random.default_rng(seed)
    # Each part of the split has as many cancers as benign masses.
    in_train = np.arange(masses + 1) < 2 * round(TRAIN_SHARE * masses / 2)
    labels = np.concatenate(
        [rng.permutation(np.arange(n) % 2) for n in (in_train.sum(), masses - in_train.sum(), 1)]
    )
    rows = []
    for number, label in enumerate(track(labels, "Simulating"), 1):
        look, side = rng.normal(SEPARATION * (label - 0.5)), ("Left", "Right")[rng.integers(2)]
        rf, outline = scan_mass(draw_mass(look, rng), rng)
        age = round(np.clip(rng.normal(48 + 10 * label, 12), 20, 90))
        header = _header(number, seed, side, age)
        header.set_pixel_data(_screen(rf), "MONOCHROME2", 8, generate_instance_uid=False)
        header.save_as(out / f"dicom/IM{number:04}.dcm", enforce_file_format=True)
        if number > masses:
            break
        if number % WITHOUT_OUTLINE:
            mask = _on_screen(outline.astype(np.float32)) > 0.5
            Image.fromarray(mask).save(out / f"outlines/IM{number:04}.png")
        rating, split = draw_ratings(look, rng)["b"], "train" if in_train[number - 1] else "test"
        rows.append((header.AccessionNumber, side, HISTOLOGY[label], rating, split))
    with xlsxwriter.Workbook(out / TABLE) as book:
        sheet = book.add_worksheet("Simulated")
        sheet.set_column(0, len(HEADER), 14)
        for place, row in enumerate([HEADER, *rows]):
            sheet.write_row(place, 0, row)
    return out


def _on_screen(frame: np.ndarray) -> np.ndarray:
    """An RF frame's samples as square pixels, below a blank banner."""
    rows = cv2.resize(frame, (frame.shape[1], ROWS), interpolation=cv2.INTER_AREA)
    return np.pad(cv2.resize(rows, (COLUMNS, ROWS)), ((BANNER_PX, 0), (0, 0)))


def _screen(rf: np.ndarray) -> np.ndarray:
    """As a scanner displays it: with speckle reduction, a grey map and a banner."""
    grey = _on_screen(reconstruct(log_compress(envelope(rf))))
    grey = cv2.GaussianBlur(grey, (0, 0), sigmaX=2.4, sigmaY=1.0) ** 2
    grey[:BANNER_PX] = 0
    picture = Image.fromarray(np.rint(255 * grey).astype(np.uint8))
    ImageDraw.Draw(picture).text(
        (8, 6), "SIMULATED, NOT A PATIENT", 255, ImageFont.load_default(16)
    )
    return np.asarray(picture)


def _header(number: int, seed: int, side: str, age: int) -> pydicom.Dataset:
    header, region = pydicom.Dataset(), pydicom.Dataset()
    region.RegionSpatialFormat, region.RegionDataType, region.RegionFlags = SPATIAL_2D, 1, 0
    region.RegionLocationMinX0, region.RegionLocationMaxX1 = 0, COLUMNS - 1
    region.RegionLocationMinY0, region.RegionLocationMaxY1 = BANNER_PX, BANNER_PX + ROWS - 1
    region.PhysicalUnitsXDirection = region.PhysicalUnitsYDirection = CENTIMETRES
    region.PhysicalDeltaX = region.PhysicalDeltaY = PIXEL_MM / 10
    header.SequenceOfUltrasoundRegions = [region]
    header.file_meta = pydicom.FileMetaDataset()
    header.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    header.SOPClassUID, header.Modality = UltrasoundImageStorage, "US"
    for level in ("Study", "Series", "SOP"):
        uid = generate_uid(entropy_srcs=[f"sonomatch practice {seed} {number} {level}"])
        setattr(header, f"{level}InstanceUID", uid)
    header.PatientID, header.PatientName = f"SIM{number:04}", "Simulated^Patient"
    header.PatientSex, header.PatientAge = "F", f"{age:03}Y"
    header.AccessionNumber, header.StudyID = f"A{number:04}", str(number)
    header.PatientBirthDate = header.StudyDate = header.StudyTime = ""
    header.BodyPartExamined, header.ImageLaterality = "BREAST", side[0]
    header.Manufacturer, header.ManufacturerModelName = "Simulated", "scanner"
    return header
