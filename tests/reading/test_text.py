"""One table, saved in the ways that people and programs save it."""

import bz2
import gzip
import lzma

import numpy as np
import pytest

from wellposed import read_table
from wellposed.io.reading.formats import regular

CLEAN = "sample,label,TP53,MYC\n01,a,1.5,-2\n02,b,2.25,1200\n03,a,3,4\n"
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "aligned": CLEAN.replace(",", "   "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "utf-16": CLEAN.encode("utf-16"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "My study,,,\nExported,today,,\n,,,\n" + CLEAN,
    "comments": '# made by "a tool", v2\n' + CLEAN + "# end\n",
    "commented header": "# " + CLEAN,
    "empty rows": CLEAN.replace("\n02", "\n\n,,,\n02") + "\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "write.table": '"label" "TP53" "MYC"\n"01" "a" 1.5 -2\n"02" "b" 2.25 1200\n"03" "a" 3 4\n',
    "write.csv": '"",id,"label",TP53,MYC\n"1",01,"a",1.5,-2\n"2",02,"b",2.25,1200\n"3",03,a,3,4',
    "thousands": CLEAN.replace("1200", '"1,200"').replace("-", "\u2212"),
    "totals": CLEAN + "Total,,6.75,1202\n",
    "target in a row": "gene,about,01,02,03\nlabel,,a,b,a\nTP53,x,1.5,2.25,3\nMYC,y,-2,1200,4\n",
    "odd quotes": 'id,label,TP53,MYC,note\n01,a,1.5,-2,5" end\n02,b,2.25,1200,x\n03,a,3,4,3" end',
    "line break": 'id,label,TP53,MYC,note\n01,a,1.5,-2,"x,\ny"\n02,b,2.25,1200,x\n03,a,3,4,z',
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("way", SAVED)
def test_gives_the_clean_result(write, way):
    table = read_table(write(SAVED[way]), target=" Label")
    assert (table.samples, table.features) == (["01", "02", "03"], ["TP53", "MYC"])
    assert table.X.tolist() == [[1.5, -2], [2.25, 1200], [3, 4]]
    assert table.y.tolist() == ["a", "b", "a"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("2.25", "oops"), "'oops' at row 3, column 3 .'TP53' of sample '02'"),
        (CLEAN.replace("2.25", "-Inf"), "row 3, column 3.*infinite"),
        (CLEAN.replace("2.25", '"2,25"'), "decimal or thousands"),
        ("id\tlabel\tg\na\tx\t1,234\nb\ty\t2,345\n", "decimal or thousands"),
        (CLEAN.replace(",1200", ""), "row 3 has 3 fields"),
        (CLEAN.replace("1200", "1,200"), "row 3 has 5 fields"),
        (CLEAN.replace("1200", '"1200'), "row 3 opens a quote"),
        (CLEAN.replace("label", "labels"), "Did you mean 'labels'"),
        (CLEAN.replace("MYC", "label"), "2 columns answer to 'label'"),
        (CLEAN.replace("b,", "\xe9,").encode("cp1252"), "not UTF-8"),
        (gzip.compress(CLEAN.encode())[:-12], "damaged"),
        ("1.5,0.2,3\n2,3,4\n", "Add a header"),
        ("id,label\n", "no rows"),
        ("", "empty"),
    ],
)
def test_names_the_cause(write, content, message):
    with pytest.raises(ValueError, match=message):
        read_table(write(content), target="label")


def test_refuses_a_gzip_bomb(write):
    with pytest.raises(ValueError, match="expands past the limit"):
        read_table(write(gzip.compress(b"0" * 2**24) * 1000, "bomb.csv.gz"))


def outcome(path):
    try:
        table = read_table(path, target="label")
    except ValueError as error:
        return str(error)
    return table.X, table.y, table.features, table.samples, table.notes


@pytest.mark.parametrize(
    "line",
    [
        *("NA,x,1,NA", "g,x,,", "g,x,1", "g,x,1,2,3", "g,x,1,2,", "g,x,1,oops", "g,x,1,2 kg"),
        *("", ",,,", "# note", '"g","x,\ny",1,2', '"g","x","1", 2', 'g,x,"1,5",2', "g,x,inf,2"),
    ],
)
def test_the_short_cut_for_long_tables_changes_nothing(write, monkeypatch, line):
    genes = "".join(f"g{i},about,{i}.5,{'NA' if i == 3 else i}\n" for i in range(400))
    path = write(f"Title\ngene,about,s1,s2\n{genes}{line}\nlabel,,0,1\n")
    quick = outcome(path)
    monkeypatch.setattr(regular, "read", lambda *arguments: None)
    np.testing.assert_equal(quick, outcome(path))


@pytest.mark.parametrize("end", ["", "\n", "\n\n"])
@pytest.mark.parametrize(
    ("start", "cell"),
    [
        *(("007,1.0,x", cell) for cell in ("2", "NA", "", " 2", "oops", '"1,200"', "1,2", "inf")),
        *((start, "2") for start in ("s,,x", '"s\nt",1,x', '"1,200",1,x', "# note\ns,1,x", "s,1")),
    ],
)
def test_the_short_cut_for_wide_tables_changes_nothing(write, monkeypatch, start, cell, end):
    monkeypatch.setattr(regular, "_MOST_COLUMNS", 40)
    monkeypatch.setattr(regular, "_BLOCK_BYTES", 1000)
    header = "id,label,site," + ",".join(f"g{j}" for j in range(50))
    rows = "".join(f"0{i},{i % 2},x{f',{i}.5' * 50}\n" for i in range(30))
    path = write(f"Title\n{header}\n{rows}{start}{',1' * 25},{cell}{',3' * 24}{end}")
    quick = outcome(path)
    monkeypatch.setattr(regular, "read", lambda *arguments: None)
    np.testing.assert_equal(quick, outcome(path))
