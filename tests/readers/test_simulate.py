import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from sonomatch.cli.data_simulate import command
from sonomatch.data.cohorts.manifest import read_manifest
from sonomatch.data.hospital.import_export import import_export
from sonomatch.data.read_scan import read_scan
from sonomatch.data.simulation import phantom
from sonomatch.data.simulation.practice_export import simulate_export
from sonomatch.data.simulation.simulate import simulate
from sonomatch.data.source import ScanSource
from sonomatch.errors import InputError
from sonomatch.stats.birads import ranks
from sonomatch.stats.roc import auc


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder = simulate(tmp_path_factory.mktemp("simulated"), masses=40)
    return folder, pd.read_csv(folder / "manifest.csv", dtype={f"birads_{r}": str for r in "abc"})


def test_the_cohort_has_two_scans_a_mass_and_some_patients_with_two_masses(cohort):
    _, table = cohort
    assert set(table.groupby("lesion").size()) == {2}
    assert set(table.groupby("patient")["lesion"].nunique()) == {1, 2}
    assert set(table.groupby("patient")["age"].nunique()) == {1}
    assert table["label"].value_counts().tolist() == [40, 40]


def test_shadow_height_and_readers_tell_the_classes_apart_but_not_perfectly(cohort):
    folder, table = cohort
    table = table.drop_duplicates("lesion")
    shadows, heights = [], []
    for row in table.itertuples():
        probe = {"sampling_mhz": row.sampling_mhz, "pitch_mm": row.pitch_mm}
        scan = read_scan(ScanSource(folder / row.image, folder / row.mask, **probe))
        rows, lines = scan.outline.any(axis=1), scan.outline.any(axis=0)
        behind = scan.decibels[np.flatnonzero(rows)[-1] :]
        shadows.append(behind[:, ~lines].mean() - behind[:, lines].mean())
        heights.append(rows.sum() / lines.sum())
    readers = [ranks(table[f"birads_{reader}"]) for reader in "abc"]
    for scores in (shadows, heights, *readers):
        assert 0.65 < auc(table["label"] == "malignant", np.array(scores)) < 0.98


def test_the_echoes_have_the_probes_frequency():
    rf, _ = phantom.scan_mass(phantom.PhantomMass(4, 12, 0, 0, 0, 0), np.random.default_rng(0))
    power = (np.abs(np.fft.rfft(rf, axis=0)) ** 2).sum(axis=1)
    megahertz = np.fft.rfftfreq(len(rf), 1 / phantom.SAMPLING_MHZ)
    assert np.average(megahertz, weights=power) == pytest.approx(phantom.CENTRE_MHZ, abs=0.3)


def test_the_seed_decides_the_cohort_and_a_used_folder_is_kept(tmp_path):
    for name, seed in (("a", "1"), ("b", "1"), ("c", "2")):
        result = CliRunner().invoke(command, [str(tmp_path / name), "--masses=2", "--seed", seed])
        assert "2 simulated masses" in result.output
    a, b, c = ((tmp_path / name / "rf/m0001_1.npy").read_bytes() for name in "abc")
    assert a == b != c
    with pytest.raises(InputError, match="in use"):
        simulate(tmp_path / "a")


def test_a_practice_export_imports_with_its_scale_and_stays_marked(tmp_path):
    export, out = simulate_export(tmp_path / "practice", masses=6), tmp_path / "study/manifest.csv"
    parts = (export / name for name in ("dicom", "outlines", "pathology.xlsx"))
    imported = import_export(*parts, out, label_map=["IDC=malignant", "Fibroadenoma=benign"])
    assert [each.reason for each in imported.unmatched] == ["has no row in the table"]
    assert read_manifest(out).simulated
    row = imported.manifest.iloc[0]
    scan = read_scan(ScanSource(out.parent / row["image"], out.parent / row["mask"]))
    assert np.ptp(np.flatnonzero(scan.pixels.any(axis=1))) * scan.spacing_mm[0] == pytest.approx(
        phantom.DEPTH_MM, abs=0.2
    )
    assert scan.pixels[scan.outline].mean() < scan.pixels[~scan.outline].mean() / 2
    for again in (simulate_export, simulate):
        with pytest.raises(InputError, match="in use"):
            again(export)
