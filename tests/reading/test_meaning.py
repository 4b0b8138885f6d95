"""Which columns are features, which rows are samples, and what the target is."""

import numpy as np
import pytest

from wellposed import read_table
from wellposed.io.table import read_annotations

GENES = "gene,01,02,03\nTP53,1,2,3\nMYC,4,5,6\n"


def test_bookkeeping_is_never_a_feature_but_genes_with_such_names_are(write):
    header = "Unnamed: 0,patient_id,fold,is_train,age,site,ID1,IDS,SET,folD,y\n"
    rows = "".join(f"{i},{70 + i},{i % 2},1,6{i},n,{i},{i},{i},{i},{i}.5\n" for i in range(4))
    table = read_table(write(header + rows), target="y", keep=["AGE", "patient_id"], drop=["id1"])
    assert table.features == ["IDS", "SET", "folD"]
    assert table.samples == table.columns["patient_id"].tolist() == ["70", "71", "72", "73"]
    assert table.columns["AGE"].tolist() == ["60", "61", "62", "63"]
    assert table.y.tolist() == [0.5, 1.5, 2.5, 3.5]
    assert "Set aside 1 text column: 'site'." in table.notes


def test_repeated_and_numeric_names_stay_distinct(write):
    table = read_table(write("id,A,007,A,7\ns1,1,2,3,4\ns2,5,NA,,null\n"))
    assert table.features == ["A", "007", "A#2", "7"]
    assert "'A#2' is column 4" in table.notes[0]
    assert table.notes[1] == "Found 3 missing values in 3 features."


def test_labels_are_merged_chosen_and_counted(write):
    path = write("id,y,g\na,ALL,1\nb, all,2\nc,ALL,3\nd,NA,4\ne,None,5\nf,AML,6\n")
    assert read_table(path, target="y").y.tolist() == ["ALL", "ALL", "ALL", "None", "AML"]
    table = read_table(path, target="y", classes=["all", "AML"])
    assert table.X.ravel().tolist() == [1, 2, 3, 6]
    assert table.notes[0] == "Left out 1 sample with no y: 'd'."
    with pytest.raises(ValueError, match="no class 'CML'"):
        read_table(path, target="y", classes=["ALL", "CML"])


def test_a_word_does_not_turn_a_numeric_target_into_classes(write):
    rows = "".join(f"s{i},{i}.5,{i}\n" for i in range(20))
    with pytest.raises(ValueError, match="sample 'z' has 'high'"):
        read_table(write(f"id,y,g\n{rows}z,high,1\n"), target="y")


@pytest.mark.parametrize("text", [GENES, ",id,TP53,MYC\n0,01,1,4\n1,02,2,5\n2,03,3,6\n"])
def test_a_sheet_is_matched_by_name(write, text):
    sheet = write(";id;y;age\n0;03;b;61,5\n1;09;a;2\n2;01;a;NA\n", "sheet.csv")
    table = read_table(write(text), target="y", samples=sheet, keep=["age"])
    assert (table.samples, table.y.tolist()) == (["01", "03"], ["a", "b"])
    assert table.X.tolist() == [[1, 4], [3, 6]]
    assert table.columns["age"].tolist() == ["", "61.5"]
    assert "Left out 1 sample found only in the table: '02'." in table.notes
    assert "Left out 1 sample found only in the sample sheet: '09'." in table.notes


@pytest.mark.parametrize(
    ("text", "sheet", "message"),
    [
        (GENES, "id,y\n1,a\n2,b\n", "(?s)sheet has '1', '2'.*table has .*'01'"),
        (GENES, "y\na\nb\na\n", "needs a column of sample names"),
        (GENES, "y,age\n01,50\n02,60\n03,70\n", "'y', is the sheet's column of sample names"),
        (GENES, "id,y\n01,a\n01,b\n", "'01' more than once"),
        ("id,1,2\n1,5,6\n2,7,8\n", "id,y\n1,a\n2,b\n", "both the table's rows and its columns"),
    ],
)
def test_a_sheet_that_does_not_fit_is_refused(write, text, sheet, message):
    with pytest.raises(ValueError, match=message):
        read_table(write(text), target="y", samples=write(sheet, "sheet.csv"))


def test_a_header_with_two_unnamed_index_columns_is_no_title(write):
    table = read_table(write(",,a,b\nx,u,1,2\ny,v,3,4\n"))
    assert (table.features, table.samples) == (["a", "b"], ["x", "y"])


def test_feature_counts_output(write):
    path = write(
        '# Program:featureCounts v2.0.1; Command:"featureCounts" "-a" "x.gtf"\n'
        "Geneid\tChr\tStart\tEnd\tStrand\tLength\tout/s-1.bam\tout/s-2.bam\n"
        "A\t1;1\t5;9\t7;12\t+;+\t7\t0\t3\nB\t2\t5\t9\t-\t5\t8\t1\n"
    )
    table = read_table(path, target="y", samples=write('"y"\n"s.2"\t"b"\n"s.1"\t"a"\n', "s.tsv"))
    assert table.y.tolist() == ["a", "b"]
    assert table.X.tolist() == read_table(path).X.tolist() == [[0, 8], [3, 1]]


def test_a_models_features_settle_the_orientation(write):
    table = read_table(write(GENES.replace("gene", "")), features=["MYC"])
    assert (table.features, table.samples) == (["TP53", "MYC"], ["01", "02", "03"])


def test_annotations_of_a_repeated_feature_are_joined(write):
    found = read_annotations(write("probe,symbol\n01,A\n01,B\n01,A\n02,NA\n"))
    assert found == {"01": {"symbol": "A, B"}, "02": {"symbol": ""}}


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("golub_leukemia.csv.gz", (72, 7129)),
        ("p53.csv.gz", (50, 10100)),
        ("news20.npz", (15935, 62061)),
    ],
)
def test_real_data(real_data, name, shape):
    table = read_table(real_data / name, target="label")
    assert table.X.shape == shape
    assert np.isfinite(table.X.sum())
