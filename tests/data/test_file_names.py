import pytest

from fedmolar.data.file_names import source_stem

HASH = "0a0123456789abcde0123456789abcde"


@pytest.mark.parametrize(
    ("name", "stem"),
    [
        (f"pano0_jpg.rf.{HASH}.jpg", "pano0"),
        (f"train\\images\\Pano-7_PNG.rf.{HASH}.jpg", "Pano-7"),
        (f"valid/12_png_jpg.rf.{HASH}.jpg", "12"),
        (f"12_jpg.rf.{HASH}_jpg.rf.{HASH}.jpg", "12"),
        (f"12_jpeg-rf-{HASH}_jpg.rf.{HASH}.jpg", "12"),
        ("12.rf.Xk3PqT9aLmZ0bC7dEf2G.png", "12"),
        (f"pano0_jpg.rf.{HASH}", "pano0"),
        (f"crops/pano0_jpg.rf.{HASH}_38.png", "pano0_38"),
        ("scan_jpg.png", "scan_jpg"),
        ("smith_rf_20240101.png", "smith_rf_20240101"),
        ("20240101-a.png", "20240101-a"),
        ("1.2.840.10008.7", "1.2.840.10008.7"),
    ],
)
def test_copies_of_a_picture_share_its_stem_and_other_names_keep_theirs(name, stem):
    assert source_stem(name) == stem
