"""`wellposed denoise` and `wellposed segment`, on files as users have them."""

import csv

import numpy as np
import pandas as pd
import PIL.Image
import pytest

import wellposed as wp
from wellposed.cli import main
from wellposed.io.columns import read_column
from wellposed.io.results import write_csv
from wellposed.report import comparison


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda line: (main(line.split()), "".join(capsys.readouterr()))


@pytest.fixture
def quickly(monkeypatch):
    """Drawing takes most of a run, so only some tests do it."""
    for name in ("draw_images", "draw_lines"):
        monkeypatch.setattr(comparison, name, lambda file, *_: file.touch())


def noisy(rng, shape, dtype):
    top = 255 if dtype == np.uint8 else 60_000
    return (top * (0.3 + 0.4 * (np.indices(shape)[1] > 3) + 0.1 * rng.random(shape))).astype(dtype)


def test_an_image_gets_a_result_and_a_picture_and_nothing_is_overwritten(run, rng, tmp_path):
    pixels = noisy(rng, (16, 20), np.uint16)
    PIL.Image.fromarray(pixels).save("cell.png", dpi=(300, 300))
    assert run("denoise cell.png --alpha 2000")[0] == 0
    with PIL.Image.open("cell-denoised.png") as result:
        assert np.array_equal(result, np.rint(wp.denoise(pixels, 2000).coef))
        assert result.mode == "I;16" and round(result.info["dpi"][0]) == 300
    with PIL.Image.open("cell-denoised-comparison.png") as picture:
        assert picture.width > 1000
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert "add --overwrite" in run("denoise cell.png")[1]
    assert "is an input" in run("denoise cell.png --out cell.png --overwrite")[1]
    assert "must end in .png" in run("denoise cell.png --out lossy.jpg")[1]
    assert before == {file: file.read_bytes() for file in tmp_path.iterdir()}


@pytest.mark.usefixtures("quickly")
def test_opacity_is_kept_and_a_photograph_is_turned_upright(run, rng):
    pixels, exif = noisy(rng, (10, 12, 4), np.uint8), PIL.Image.Exif()
    PIL.Image.fromarray(pixels).save("logo.png")
    assert "heuristic found 2 regions" in run("segment logo.png")[1]
    with PIL.Image.open("logo-segmented.png") as result:
        assert np.array_equal(np.array(result)[..., 3], pixels[..., 3])
    exif[0x0112] = 6
    PIL.Image.fromarray(pixels[..., :3]).save("photo.JPG", exif=exif)
    assert run("denoise photo.JPG")[0] == 0
    with PIL.Image.open("photo-denoised.png") as result:
        assert np.shape(result) == (12, 10, 3)


@pytest.mark.usefixtures("quickly")
def test_sixteen_bits_of_colour_stay_sixteen(run, rng, tmp_path):
    codecs, pixels = pytest.importorskip("imagecodecs"), noisy(rng, (9, 9, 3), np.uint16)
    (tmp_path / "deep.png").write_bytes(codecs.png_encode(pixels))
    assert run("denoise deep.png --alpha 0 --out same.png")[0] == 0
    assert np.array_equal(codecs.png_decode((tmp_path / "same.png").read_bytes()), pixels)


@pytest.mark.usefixtures("quickly")
@pytest.mark.parametrize(
    ("shape", "dtype", "axis", "details"),
    [
        ((9, 8), np.float32, None, {}),
        ((9, 8, 3), np.uint16, 2, {"photometric": "rgb"}),
        ((3, 9, 8), np.uint8, 0, {"photometric": "rgb", "planarconfig": "separate"}),
        ((3, 9, 8), np.int32, None, {"photometric": "minisblack"}),
        ((5, 2, 9, 8), np.uint16, 1, {"imagej": True, "metadata": {"axes": "ZCYX", "unit": "um"}}),
        ((2, 9, 8), np.uint16, 0, {"ome": True, "metadata": {"axes": "CYX", "PhysicalSizeX": 2}}),
    ],
)
def test_a_tiff_keeps_its_type_axes_and_units(run, rng, shape, dtype, axis, details):
    tifffile, pixels = pytest.importorskip("tifffile"), noisy(rng, shape, dtype)
    tifffile.imwrite("in.tif", pixels, resolution=(2.5, 2.5), **details)
    assert run("denoise in.tif --alpha 9 --out out.tif")[0] == 0
    with tifffile.TiffFile("in.tif") as given, tifffile.TiffFile("out.tif") as result:
        assert result.asarray().dtype == dtype and result.series[0].axes == given.series[0].axes
        assert np.allclose(result.asarray(), wp.denoise(pixels, 9, channel_axis=axis).coef, 0, 0.5)
        assert result.pages[0].resolution == (2.5, 2.5)
        assert (result.imagej_metadata or {}).get("unit") == details.get("metadata", {}).get("unit")
        assert result.ome_metadata == given.ome_metadata


def test_groups_are_ordered_and_cut_apart_and_text_stays_text(run, tmp_path):
    (tmp_path / "t.csv").write_text(
        "id;site;day;level\n007;a;2024-01-03;5,5\n=1+1;a;2024-01-01;-1\nx;b;2024-01-01;2\n"
        "y;a;2024-01-02;\nz;c;2024-01-01;NA\nTotal;;;6,5\n"
    )
    code, text = run("segment t.csv --by site --order day --alpha 0.1")
    assert code == 0 and "2024-01-02" in text and (tmp_path / "t-segmented-comparison.png").exists()
    assert list(csv.reader((tmp_path / "t-segmented.csv").read_text().splitlines())) == [
        ["id", "site", "day", "level", "level level", "level segment"],
        ["007", "a", "2024-01-03", "5.5", "5.5", "2"],
        ["'=1+1", "a", "2024-01-01", "-1", "-1", "1"],
        ["x", "b", "2024-01-01", "2", "2", "3"],
        ["y", "a", "2024-01-02", "", "-1", "1"],
        ["z", "c", "2024-01-01", "NA", "", ""],
    ]


def test_cells_are_written_as_in_every_other_table(tmp_path):
    words = ["=1+1", "-x", "+", "@a", "\x1c=1", 'a "b", c', "a;b", "007", "1_2", "1e", "é", ""]
    numbers = ["-1.50", "+.5", "1E5", "5.", "0", "0.10", "-inf", "NaN"]
    added = [1 / 3, 1e-4, -9e-5, 1e-7, 1e-7, 1e15 + 0.5, 1e16, -2.5e300, 1e15, 3.0, -0.0, np.nan]
    shown = [*added[:8], 10**15, 3, 0, ""]
    given, result, expected = (tmp_path / f"{name}.csv" for name in "abc")
    pd.DataFrame({"y": 1, "=note": words + numbers}).to_csv(given, index=False)
    read_column(given, "y", None, None, None).write(result, {"z": np.array(added + [2] * 8)})
    write_csv(expected, ["y", "=note", "z"], zip([1] * 12, words, shown))
    assert result.read_text() == expected.read_text() + "".join(f"1,{x},2\n" for x in numbers)


def test_dates_of_any_iso_form_share_one_order(tmp_path):
    days = ["0999-01-01", "2024/01/01", "2024-01-01T05:00:00+04:30", "2024-01-01 01:00"]
    days += ["2024-01-01T01:00:00.25Z", "2024-01-01 01:00:00.5", "2024-01-01T02", "2024-W02-1"]
    file = tmp_path / "t.csv"
    pd.DataFrame({"day": days[::-1], "y": 1}).to_csv(file, index=False)
    column = read_column(file, "y", None, "day", None)
    assert column.places(column.runs[""]) == days


@pytest.mark.usefixtures("quickly")
def test_a_column_gets_what_the_function_gives(run, rng):
    table = pd.DataFrame({"y": rng.normal(size=50).cumsum(), "w": rng.random(50)})
    table.to_csv("t.csv")
    assert run("denoise t.csv --weights w")[0] == run("segment t.csv --column y --jumps 2")[0] == 0
    expected = wp.denoise(table.y, weights=table.w).coef
    assert np.allclose(pd.read_csv("t-denoised.csv")["y denoised"], expected)
    assert pd.read_csv("t-segmented.csv")["y segment"].max() == 3


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("t.csv", "a,b\n1,2\n3,5\n", "", "--column, from 'a', 'b'"),
        ("t.csv", "a,level\n1,2\n3,5\n", "--column levl", "Did you mean 'level'"),
        ("t.csv", "a,b\n1,2\n3,oops\n4,1\n", "--column b", "'oops' at row 3, column 2"),
        ("t.csv", "1.5\n2.5\n3\n", "", "Add a header"),
        ("t.csv", "y\n1,5\n7,25\n3,0\n", "--column y", "decimal commas"),
        ("t.csv", "d,y\n01/02/2024,1\n02/02/2024,2\n", "--order d", "such as 2024-01-31"),
        ("t.csv", "d,y\n2024-02-28,1\n2024-02-30,2\n", "--order d", "'2024-02-30' at row 3"),
        ("t.csv", "g,y\na,1\n,2\n", "--by g", "row 3, column 1 must be the name of a group"),
        ("t.csv", "w,y\n1,1\n-1,2\n", "--weights w", "row 3, column 1 must be a weight"),
        ("t.png", "no picture", "", "Cannot read t.png"),
        ("t.png", "no picture", "--column y", "for tables"),
        ("t.pgm", "P2 1 1 1000 7", "", "its depth would be lost"),
    ],
)
def test_a_bad_file_is_named_and_leaves_nothing(run, tmp_path, name, content, options, message):
    (tmp_path / name).write_text(content)
    code, text = run(f"denoise {name} {options}")
    assert code == 1 and message in text and len(list(tmp_path.iterdir())) == 1
