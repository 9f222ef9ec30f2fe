"""The table of patients, and the cohort's summary."""

import numpy as np
import pytest
from helpers import box_mask, rows, save
from hypothesis import given
from hypothesis import strategies as st

import autoatria
from autoatria.errors import UserError
from autoatria.geometry.grid import Grid
from autoatria.outputs.cohort import write_cohort
from autoatria.outputs.patients import Patient, patients_of


def read(folder, text, cases=("007", "b")):
    (folder / "p.csv").write_text(text, encoding="utf-8")
    return patients_of(cases, folder / "p.csv", None)


@pytest.mark.parametrize(
    "text",
    [
        "case,height_cm,weight_kg\n007,1.8E+02,80\nb,#DIV/0!,70\n",
        "\ufeffOur cohort\n\nWeight (kg);Height (m);Case ID;Age\n80,0;1,80;7;55\n;;;\nN/A;1,7;B;60\n",
        "case\theight\tweight\r\n007.nii.gz\t180 cm\t80 kg\r\n007.nii.gz\t1.8\t80\r\n",
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    assert read(tmp_path, text) == {"007": Patient(bsa_m2=2), "b": Patient()}


@given(st.floats(30, 250), st.floats(12, 60), st.sampled_from(";\t|"), st.sampled_from(".,"), st.sampled_from([1, 100]))
def test_any_size_in_any_notation_gives_mostellers_area(tmp_path_factory, height, index, separator, point, unit):
    weight = index * (height / 100) ** 2
    row = separator.join(["b", f"{height / unit:.4f}", f"{weight:.4f}"]).replace(".", point)
    patient = read(tmp_path_factory.mktemp("table"), f"case{separator}height{separator}weight\n{row}", ["b"])["b"]
    assert patient.bsa_m2 == pytest.approx(np.sqrt(height * weight / 3600), rel=1e-3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("case,height,weight\nb,5'11,80", "in row 2, the height '5'11' is no number in metric units"),
        ("case,height,weight\nb,180,80\nb,170,80", "in row 3, b has another row that differs"),
        ("case,height,weight\nb,1,8,80", "row 2 has more cells than the header"),
        ("case,height,weight\nb,80,180", "in row 2, 80 cm and 180 kg are no one's height and weight"),
        ("case,height_cm,weight_lb\nb,180,170", "one for the weight in kg"),
        ("case,height_in,weight\nb,70,70", "one column for the height in cm"),
        ("name,size\nb,180", "no header row with 'case'"),
    ],
)
def test_a_table_that_may_mean_something_else_is_refused(tmp_path, text, message):
    with pytest.raises(UserError, match=f"p.csv: .*{message}"):
        read(tmp_path, text)


def test_one_identity_is_for_one_case():
    assert patients_of(["a"], None, "Jo, van Dam, 0123")["a"].identity("a") == ("Jo", "van Dam", "0123")
    with pytest.raises(UserError, match="one patient for 2 cases"):
        patients_of(["a", "b"], None, "Jo Doe 1")
    with pytest.raises(UserError, match="a first name, a last name and an ID"):
        patients_of(["a"], None, "Jo Doe")


def test_a_table_indexes_volumes_and_names_only_cartos_file(tmp_path):
    mask, table, out = box_mask(), tmp_path / "p.csv", tmp_path / "out"
    for case, side in (("a", 1), ("b", 2)):
        save(tmp_path / f"masks/{case}.nii", mask, Grid.of(mask.shape, (side, 5, 5), np.eye(3)))
    for weight, area in ((80, 2), (45, 1.5)):
        table.write_text(f"case,height,weight,first name,surname,ID\na,180,{weight},Zoë,van Dam,0123", encoding="utf-8")
        autoatria.mesh(tmp_path / "masks", out, labels="RA:1", formats="carto,ensite", patients=table)
        first, second = rows(out / "results.csv")
        assert float(first["body_volume_ml_m2"]) == pytest.approx(mask.sum() * 0.025 / area, abs=1e-3)
    assert (second["bsa_m2"], (out / "meshes/a_RA.carto.vtk").read_text().splitlines()[1]) == (
        "",
        "PatientData Zoe van_Dam 0123",
    )
    assert [
        path.name for path in out.rglob("*.*") if path.is_file() and b"van_Dam" in path.read_bytes().replace(b" ", b"_")
    ] == ["a_RA.carto.vtk"]
    volumes = next(row for row in rows(out / "cohort.csv") if row["measure"] == "body_volume_ml")
    assert (volumes["cases"], float(volumes["mean"])) == ("2", pytest.approx(mask.sum() * 0.0375))


def test_the_summary_counts_sound_and_accepted_cases(tmp_path):
    verdicts = [("ok", ""), ("ok", "accepted"), ("check", "accepted"), ("check", ""), ("ok", "rejected")]
    table = [
        {"structure": "LA", "status": status, "review": review, "volume_ml": volume, "veins": None}
        for (status, review), volume in zip(verdicts, (60, 80, 130, 500, 900))
    ]
    write_cohort(tmp_path / "cohort.csv", table, ["volume_ml", "veins"])
    (row,) = rows(tmp_path / "cohort.csv")
    assert [*row.values()] == ["LA", "volume_ml", "3", "2", "90.0", "36.0555", "60.0", "70.0", "80.0", "105.0", "130.0"]
