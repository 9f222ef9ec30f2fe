"""Scans in zips, on discs and in pairs of files, and files that are not what their names say."""

import gzip
import re
import tarfile
import zipfile

import nibabel
import numpy as np
import pydicom
import pytest
from helpers import GRID, box_mask, noisy_image, rows, save
from pydicom.fileset import FileSet
from test_dicom import IMAGE, assert_equal_in_patient_space, scans_in, write_series
from test_reading import RAS, refusal

from autoatria import api, zips
from autoatria.datasets.loose import find_scans
from autoatria.errors import UserError
from autoatria.io.reader import read_image


def zipped(folder, archive, separator="/"):
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packed:
        for path in filter(lambda path: path.is_file(), folder.rglob("*")):
            packed.writestr(separator.join(path.relative_to(folder).parts), path.read_bytes())
    return archive


@pytest.mark.parametrize("separator", ["/", "\\"])
def test_every_scan_in_a_zip_is_a_case(tmp_path, separator):
    inside = tmp_path / "inside"
    write_series(inside / "study/dicom")
    for name in ("a.nii.gz", "b.nrrd", "c.mhd", "d.hdr"):
        save(inside / name, IMAGE)
    save(inside / "drawn.nii", box_mask())
    save(inside / "__MACOSX/._a.nii.gz", IMAGE)
    archive = zipped(inside, tmp_path / "Export.ZIP", separator)
    assert [case.name for case in find_scans(archive).cases] == ["a", "b", "c", "d", "dicom"]
    for volume in scans_in(archive):
        assert_equal_in_patient_space(volume)


def test_a_folder_of_zips_is_segmented_and_not_again(tmp_path, phantoms, trained, capsys):
    scan = read_image(phantoms / "scans/p10.nii.gz")
    (tmp_path / "in").mkdir()
    zipped(write_series(tmp_path / "series", scan.voxels, scan.grid), tmp_path / "in/study.zip")
    (tmp_path / "in/half.zip").write_bytes((tmp_path / "in/study.zip").read_bytes()[:9999])
    for _ in range(2):
        outcome = api.predict(tmp_path / "in", tmp_path / "out", trained)
        assert outcome.done["study"].measures["LA"].volume_ml > 30
    assert "1 already done" in capsys.readouterr().out
    assert {row["case"] for row in rows(tmp_path / "out/results.csv") if row["status"] == "failed"} == {"half"}


def test_a_zip_stands_for_its_one_scan(tmp_path):
    assert_equal_in_patient_space(read_image(zipped(write_series(tmp_path / "series"), tmp_path / "a.zip")))
    assert_equal_in_patient_space(read_image(zipped(save(tmp_path / "file/a.nii", IMAGE).parent, tmp_path / "b.zip")))


@pytest.mark.parametrize("name", ["../a.nii", "/a.nii", "x\\..\\..\\a.nii", "C:\\a.nii"])
def test_a_zip_with_a_name_that_leads_outside_is_refused(tmp_path, name):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as packed:
        packed.writestr(name, save(tmp_path / "a.nii", IMAGE).read_bytes())
    refusal(tmp_path / "a.zip", "leads outside")


@pytest.mark.parametrize(("limit", "value"), [("MAX_MEMBERS", 11), ("MAX_MEMBER_GIB", 1e-7), ("MAX_TOTAL_GIB", 5e-6)])
def test_a_zip_past_a_limit_is_refused_from_its_index(tmp_path, monkeypatch, limit, value):
    archive = zipped(write_series(tmp_path / "series"), tmp_path / "a.zip")
    monkeypatch.setattr(zips, limit, value)
    monkeypatch.delattr(zipfile.ZipFile, "open")
    refusal(archive, "past the limit")


def test_a_zip_with_a_password_or_a_flipped_bit_is_refused(tmp_path):
    content = zipped(save(tmp_path / "file/a.nii", IMAGE).parent, tmp_path / "a.zip").read_bytes()
    for name, place, words in (("locked", content.rfind(b"PK\1\2") + 8, "password"), ("flipped", 999, "not valid")):
        (tmp_path / f"{name}.zip").write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
        refusal(tmp_path / f"{name}.zip", words)


@pytest.mark.parametrize("is_lower_case", [False, True])
def test_a_dicomdir_stands_for_the_files_that_it_lists(tmp_path, is_lower_case):
    disc, study = FileSet(), {"StudyInstanceUID": "1.2", "StudyDate": "20200101", "StudyTime": "12", "StudyID": "1"}
    for path in write_series(tmp_path / "unlisted", InstanceNumber=lambda k: k + 1, **study).iterdir():
        disc.add(pydicom.dcmread(path))
    disc.write(tmp_path)
    for path in sorted(tmp_path.rglob("*"), reverse=True) if is_lower_case else ():
        path.rename(path.with_name(path.name.lower()))
    index = tmp_path / ("dicomdir" if is_lower_case else "DICOMDIR")
    assert_equal_in_patient_space(*scans_in(index))
    assert_equal_in_patient_space(read_image(index))
    max(tmp_path.glob("[Pp]*/*/*/*")).unlink()
    refusal(index, "1 of the 12 files that it lists are missing", find_scans)


@pytest.mark.parametrize("kind", [nibabel.Nifti1Pair, nibabel.Nifti2Pair])
@pytest.mark.parametrize("names", [("a.hdr", "a.img"), ("a.hdr.gz", "a.img.gz"), ("A.HDR", "A.IMG")])
def test_a_pair_is_one_scan_by_either_name(tmp_path, kind, names):
    kind(IMAGE, RAS).to_filename(tmp_path / names[0])
    for given in (*(tmp_path / name for name in names), tmp_path):
        assert_equal_in_patient_space(*scans_in(given))
    assert not find_scans(tmp_path).notes
    (tmp_path / names[1]).write_bytes((tmp_path / names[1]).read_bytes()[:999])
    with pytest.raises(UserError, match=f"{names[1]}: it is incomplete"):
        read_image(tmp_path / names[0])
    (tmp_path / names[1]).unlink()
    with pytest.raises(UserError, match="img: no such file"):
        read_image(tmp_path / names[0])


def test_analyze_has_a_spacing_and_no_orientation(tmp_path):
    nibabel.Spm2AnalyzeImage(IMAGE, RAS).to_filename(tmp_path / "a.hdr")
    volume = read_image(tmp_path / "a.hdr")
    assert np.array_equal(volume.voxels, IMAGE)
    assert np.allclose(volume.grid.spacing, GRID.spacing)
    assert [flag.code for flag in volume.flags] == ["no_orientation"]


@pytest.mark.parametrize(
    ("true", "wrong"),
    [
        (".nii", ".nii.gz"),
        (".nii.gz", ".nii"),
        (".nii.gz", ".gz"),
        (".nii.gz", ".zip"),
        (".nii", ""),
        (".nii", ".dcm"),
        (".nrrd", ".nii"),
        (".mha", ".nrrd"),
    ],
)
def test_a_misnamed_file_is_read_once_it_is_renamed_as_told(tmp_path, true, wrong):
    path = save(tmp_path / f"scan{true}", IMAGE).rename(tmp_path / f"scan{wrong}")
    with pytest.raises(UserError) as caught:
        found = find_scans(path)
        raise found.problems[0] if found.problems else read_image(path)
    ending = re.fullmatch(r"Rename it to end in (\S+)\.", caught.value.remedy)[1]
    assert_equal_in_patient_space(read_image(path.rename(tmp_path / f"scan{ending}")))


def test_what_only_has_a_scans_name_is_told_for_what_it_is(tmp_path):
    scan = save(tmp_path / "scan.nii.gz", noisy_image())
    with tarfile.open(tmp_path / "scans.tar.gz", "w:gz") as archive:
        archive.add(scan)
    refusal(tmp_path / "scans.tar.gz", "archive. Unpack it", find_scans)
    for content, words in (
        (gzip.compress(scan.read_bytes()), "compressed twice"),
        ((tmp_path / "scans.tar.gz").read_bytes(), "Unpack it"),
        (zipped(write_series(tmp_path / "series"), tmp_path / "a.zip").read_bytes(), "end in .zip"),
        ((tmp_path / "series/IM1").read_bytes(), "end in .dcm"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0", "git lfs pull"),
        (b"\n<!DOCTYPE html><title>Sign in</title>", "web page"),
    ):
        scan.write_bytes(content)
        refusal(scan, words)
