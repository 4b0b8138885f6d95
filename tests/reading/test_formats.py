"""Formats other than plain delimited text."""

import sys
import zipfile

import h5py
import numpy as np
import openpyxl
import polars as pl
import pytest
from scipy import sparse

from wellposed import read_table

X = np.array([[1.5, 0], [0, 4], [3, 6]], np.float32)
GCT = "#1.2\n2\t3\nName\tDescription\ta\tb\tc\nTP53\t7157\t1.5\t0\t3\nMYC\t4609\t0\t4\t6\n"


def assert_read(table, labels="xyx", features=("TP53", "MYC")):
    assert (table.X.toarray() if sparse.issparse(table.X) else table.X).tolist() == X.tolist()
    assert (table.y.tolist(), table.features) == (list(labels), list(features))


@pytest.mark.parametrize("labels", ["0 1 0", "x y x", "p q p"])
def test_gct_with_cls(write, labels):
    sheet = write(f"3 2 1\n# x y\n{labels}\n", "a.cls")
    assert_read(read_table(write(GCT, "a.gct"), target="class", samples=sheet))


@pytest.mark.parametrize(
    ("gct", "cls", "message"),
    [
        (GCT, "3 2 1\n# x y\n1 0 1", "unclear which is 'x'"),
        (GCT, "2 2 1\n# x y\n0 1", "has 2 samples but the table has 3"),
        (GCT.replace("2\t3", "9\t3"), "3 2 1\n# x y\n0 1 0", "announces 9 features"),
    ],
)
def test_gct_and_cls_must_agree(write, gct, cls, message):
    with pytest.raises(ValueError, match=message):
        read_table(write(gct, "a.gct"), target="class", samples=write(cls, "a.cls"))


def test_gct_with_sample_annotations(write):
    text = "#1.3\n2\t3\t0\t1\nid\ta\tb\tc\nkind\tx\ty\tx\nTP53\t1.5\t0\t3\nMYC\t0\t4\t6\n"
    assert_read(read_table(write(text, "a.gct"), target="kind"))


def test_series_matrix_with_shifted_characteristics(write):
    text = (
        '!Series_title\t"A study"\n\n'
        '!Sample_characteristics_ch1\t"age: 4"\t"state: y"\t"age: 6"\n'
        '!Sample_characteristics_ch1\t"state: x"\t""\t"state: x"\n'
        '!series_matrix_table_begin\n"ID_REF"\t"GSM1"\t"GSM2"\t"GSM3"\n'
        '"TP53"\t1.5\t0\t3\n"MYC"\t0\t4\t6\n!series_matrix_table_end\n'
    )
    table = read_table(write(text, "GSE1_series_matrix.txt"), target="state", keep=["age"])
    assert_read(table)
    assert table.columns["age"].tolist() == ["4", "", "6"]


def test_workbook_with_notes_and_its_own_sample_sheet(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    book.active.append(["Read me"])
    data, sheet = book.create_sheet("data"), book.create_sheet("samples")
    for row in (["Title"], [], ["gene", 1, 2, 3], ["TP53", 1.5, 0, 3], ["MYC", 0, 4, 6]):
        data.append(row)
    for row in (["id", "kind"], [2, "y"], [1, "x"], [3, "x"]):
        sheet.append(row)
    book.save(path)
    assert_read(read_table(path, target="kind", samples=path))
    data["XFD1048576"] = 1
    book.save(path)
    with pytest.raises(ValueError, match="past the limit"):
        read_table(path)


def test_parquet(tmp_path):
    frame = pl.DataFrame({"TP53": X[:, 0], "MYC": X[:, 1], "kind": list("xyx"), "id": [7, 8, 9]})
    frame.write_parquet(tmp_path / "a.parquet")
    table = read_table(tmp_path / "a.parquet", target="kind")
    assert_read(table)
    assert (table.X.dtype, table.samples) == (np.float32, ["7", "8", "9"])


def test_sparse_h5ad(tmp_path):
    matrix = sparse.csc_array(X)
    with h5py.File(tmp_path / "a.h5ad", "w") as file:
        for part in ("data", "indices", "indptr"):
            file[f"X/{part}"] = getattr(matrix, part)
        file["X"].attrs.update({"encoding-type": "csc_matrix", "shape": X.shape})
        file["obs/_index"], file["var/_index"] = ["a", "b", "c"], ["TP53", "MYC"]
        file["obs/kind/codes"], file["obs/kind/categories"] = [0, 1, 0], ["x", "y"]
        file["obs"].attrs.update({"_index": "_index", "column-order": ["kind"]})
        file["var"].attrs["_index"] = "_index"
    table = read_table(tmp_path / "a.h5ad", target="kind")
    assert_read(table)
    assert (table.X.format, table.X.dtype) == ("csr", np.float32)


def test_numpy_files(tmp_path, write):
    np.savez(tmp_path / "a.npz", X=X, kind=list("xyx"), genes=["TP53", "MYC"])
    assert_read(read_table(tmp_path / "a.npz", target="kind"))
    np.save(tmp_path / "a.npy", X)
    table = read_table(tmp_path / "a.npy", target="kind", samples=write("kind\nx\ny\nx\n"))
    assert_read(table, features=["x1", "x2"])
    np.save(tmp_path / "a.npy", X.astype(object))
    with pytest.raises(ValueError, match="Python objects"):
        read_table(tmp_path / "a.npy")


@pytest.mark.parametrize(
    ("key", "names"), [("ids", [7, 8, 9]), ("sample_id", ["7", "8", "9"]), ("who", list("abc"))]
)
def test_sample_names_under_any_key_rule_out_matching_by_position(tmp_path, write, key, names):
    np.savez(tmp_path / "a.npz", X=X, genes=["TP53", "MYC"], **{key: names})
    sheet = write("sample,kind\n{1},y\n{0},x\n{2},x\n".format(*names))
    table = read_table(tmp_path / "a.npz", target="kind", samples=sheet)
    assert (table.y.tolist(), table.samples) == (["x", "y", "x"], [*map(str, names)])
    with pytest.raises(ValueError, match="No sample name is in both"):
        read_table(tmp_path / "a.npz", target="kind", samples=write("id,kind\np,x\nq,y\nr,x\n"))


def test_position_needs_equal_counts(tmp_path, write):
    np.save(tmp_path / "a.npy", X)
    with pytest.raises(ValueError, match="has 2 samples but the table has 3"):
        read_table(tmp_path / "a.npy", target="kind", samples=write("kind\nx\ny\n"))


def test_a_workbooks_sample_sheet_is_not_taken_for_its_table(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    for row in [["gene", "a", "b"], *([f"g{i}", i, 0.5] for i in range(9))]:
        book.active.append(row)
    clinic = book.create_sheet("clinic")
    for row in [["sample", "kind", "age"], ["b", "y", 61], ["a", "x", 45]]:
        clinic.append(row)
    book.save(path)
    with pytest.raises(ValueError, match="--samples too"):
        read_table(path, target="kind")
    table = read_table(path, target="kind", samples=path)
    assert (table.X.shape, table.y.tolist()) == ((2, 9), ["x", "y"])


def test_svmlight(write):
    path = write("1 1:1.5\n-1 2:4\n1 1:3 2:6\n", "train.txt")
    assert_read(read_table(path, target="label"), [1, -1, 1], ["1", "2"])
    assert read_table(path, features=["4"]).features == ["1", "2", "3", "4"]


@pytest.mark.parametrize("suffix", [".npz", ".xlsx", ".zip"])
def test_refuses_a_zip_bomb(tmp_path, suffix):
    path = tmp_path / f"bomb{suffix}"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("X.npy", bytes(17 * 2**20))
    with pytest.raises(ValueError, match="expands past the limit"):
        read_table(path)


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".xlsx", ".h5ad", ".parquet", ".svm", ".gct"])
def test_a_damaged_file_is_named(write, suffix):
    with pytest.raises(ValueError, match=f"^Cannot read a{suffix}: [^\n]+$"):
        read_table(write("not what it seems", f"a{suffix}"))


def test_a_missing_extra_is_named(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[excel\]"'):
        read_table(write("", "a.xlsx"))
