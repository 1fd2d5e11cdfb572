import pandas as pd
import pytest

from fedmolar.errors import InputError

HEADER = "image,tooth,x0,y0,x1,y1\n"
IMAGES = {"007.png": "", "b.png": ""}
EXPECTED = {"007.png": {38: (400.5, 140, 430, 180), 48: (80, 140, 110, 180)}, "b.png": {}}


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "007.png,38,400.5,140,430,180\nb.png,,,,,\n007.png,48,80,140,110,180\n",
        HEADER + "007.png,38.0,400.5,140,430,180\nb.png,NA,NA,NA,NA,NA\n007.PNG,48.0,80,140,110,180\n",
        "Boxes\nImage;X0;X1;Y0;Y1;Tooth;Note\n7;400,5;430;140;180;38\n7;80;110;140;180;48;ok\nb;1;9;1;9;37",
    ],
)
def test_a_table_gives_every_radiograph_even_with_neither_molar(read_folder, text):
    assert read_folder("boxes", IMAGES | {"boxes.csv": text}) == (EXPECTED, "")


def test_a_workbook_is_read_too(read_folder, tmp_path):
    rows = [[7, 38, 400.5, 140, 430, 180], [7, 48, 80, 140, 110, 180], ["b.png", *[None] * 5]]
    pd.DataFrame(rows, columns=HEADER.strip().split(",")).to_excel(tmp_path / "Boxes.xlsx", index=False)
    assert read_folder("boxes", IMAGES) == (EXPECTED, "")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("b.png,38,400,140,30,40", "row 2: x1 or y1 is less"),
        ("b.png,38,400,140,430,", "row 2: the box lacks"),
        ("b.png,,400,140,430,180", "row 2: the box has no tooth number"),
        (",38,400,140,430,180", "row 2: the image is missing"),
        ("b.png,38,0.7,0.5,0.8,0.7", "in pixels"),
    ],
)
def test_unclear_rows_are_refused(read_folder, row, cause):
    with pytest.raises(InputError, match=cause):
        read_folder("boxes", IMAGES | {"boxes.csv": HEADER + row})


def test_an_unclear_column_is_to_be_changed_in_the_file(read_folder):
    text = HEADER.strip() + ",exclude\nb.png,38,400,140,430,180,yes\nb.png,48,80,140,110,180,no"
    with pytest.raises(InputError, match=r"may mark rows to leave out.*takes no --column"):
        read_folder("boxes", IMAGES | {"boxes.csv": text})
