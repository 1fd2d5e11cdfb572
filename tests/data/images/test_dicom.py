import numpy as np
import pytest
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.pixels import get_decoder

from fedmolar.data.images.reading import read_image
from fedmolar.errors import InputError
from image_forms import FORMS, dicom, picture, save_dicom

STORED = np.array([[0, 500, 1000, 1250, 1500, 4000]], np.uint16)


def shown(tmp_path, dataset):
    save_dicom(tmp_path / "a.dcm", dataset)
    image = read_image(tmp_path / "a.dcm")[0]
    return (image - image.min()) / np.ptp(image)


@pytest.mark.parametrize(
    ("interpretation", "expected"), [("MONOCHROME2", [0, 0, 0.5, 0.75, 1, 1]), ("MONOCHROME1", [1, 1, 0.5, 0.25, 0, 0])]
)
def test_the_first_window_applies_after_rescaling(tmp_path, interpretation, expected):
    fields = {"RescaleSlope": 2, "RescaleIntercept": -1000, "WindowCenter": [1000, 5], "WindowWidth": [2000, 10]}
    assert shown(tmp_path, dicom(STORED, interpretation, 12, **fields)) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("width", [0, None])
def test_an_empty_window_is_no_window(tmp_path, width):
    assert shown(tmp_path, dicom(STORED, WindowCenter=width, WindowWidth=width)) == pytest.approx(STORED[0] / 4000)


def test_a_lookup_table_applies(tmp_path):
    table = Dataset()
    table.add_new("LUTDescriptor", "US", [4, 0, 16])
    table.add_new("LUTData", "US", [0, 10, 20, 100])
    dataset = dicom(np.array([[0, 1, 2, 3]], np.uint16), VOILUTSequence=[table])
    assert shown(tmp_path, dataset) == pytest.approx([0, 0.1, 0.2, 1])


def test_a_missing_decoder_is_named_with_its_install_command(tmp_path, monkeypatch):
    FORMS["jpeg-ls.dcm"](tmp_path / "a.dcm", picture())
    monkeypatch.setattr(get_decoder(uid.JPEGLSLossless), "_available", {})
    with pytest.raises(InputError, match=r"JPEG-LS.*pip install pylibjpeg"):
        read_image(tmp_path / "a.dcm")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"Rows": 60_000, "Columns": 60_000}, "past the limit"),
        ({"NumberOfFrames": 300}, "300 frames"),
        ({"Rows": None}, "holds no picture"),
        ({"PhotometricInterpretation": "MARKER"}, "damaged"),
    ],
)
def test_a_refusal_names_the_cause_and_quotes_no_header_text(tmp_path, fields, cause):
    save_dicom(tmp_path / "a.dcm", dicom(STORED, **fields))
    with pytest.raises(InputError, match=cause) as refusal:
        read_image(tmp_path / "a.dcm")
    assert "MARKER" not in str(refusal.value)
