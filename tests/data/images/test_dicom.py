from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from pydicom import uid
from pydicom.data import get_testdata_file
from pydicom.encaps import encapsulate

from fedmolar.data.images.dicom import dicom_patient_id
from fedmolar.data.images.reading import is_image, read_image, read_picture
from fedmolar.errors import InputError
from image_forms import FORMS, dicom, picture, save_dicom

STORED = np.array([[0, 500, 1000, 1250, 1500, 4000]], np.uint16)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"Rows": 60_000, "Columns": 60_000}, "past the limit"),
        ({"NumberOfFrames": 300}, "300 frames"),
        ({"Rows": None}, "Rows is missing or empty"),
        ({"PixelData": b""}, "holds no picture"),
        ({"Rows": 2}, "pixels are cut short"),
        ({"Columns": 2}, "3 times the pixels"),
        ({"BitsAllocated": 12}, "Bits Allocated is none of"),
        ({"PhotometricInterpretation": "MARKER"}, "Photometric Interpretation names no grey"),
        ({"WindowCenter": 5, "WindowWidth": 9, "VOILUTFunction": "MARKER"}, "VOI LUT Function is none of"),
        ({"PhotometricInterpretation": "PALETTE COLOR"}, "palette is missing"),
    ],
)
def test_a_refusal_names_the_cause_and_quotes_no_header_text(tmp_path, fields, cause):
    save_dicom(tmp_path / "a.dcm", dicom(STORED, **fields))
    with pytest.raises(InputError, match=cause) as refusal:
        read_image(tmp_path / "a.dcm")
    assert "MARKER" not in str(refusal.value)
    assert "damaged" not in refusal.value.reason


def read(tmp_path, dataset):
    save_dicom(tmp_path / "a.dcm", dataset)
    return read_image(tmp_path / "a.dcm").tolist()


def test_grey_that_is_called_ybr_is_grey(tmp_path):
    grey, neutral = picture(), np.full_like(picture(), 128)
    for channels in ([grey] * 3, [grey, neutral, neutral]):
        assert read(tmp_path, dicom(np.dstack(channels), "YBR_FULL")) == grey.tolist()


@pytest.mark.parametrize(
    "values", [picture(), picture().astype(np.uint16) * 257, picture().astype(np.int16) * 16 - 1000], ids=range(3)
)
@pytest.mark.parametrize("signed", [0, 1])
def test_a_picture_does_not_wrap_round_for_a_wrong_sign(tmp_path, values, signed):
    assert read(tmp_path, dicom(values, PixelRepresentation=signed)) == values.tolist()
    assert len(read_picture(tmp_path / "a.dcm").doubts) == (signed != (values.dtype.kind == "i"))


def test_a_marker_at_the_top_of_the_range_is_no_wrong_sign(tmp_path):
    values = picture().astype(np.uint16) * 16
    values[10:60, 10:20] = 65535
    assert read(tmp_path, dicom(values)) == values.tolist()


@pytest.mark.parametrize("name", ["BitsStored", "HighBit", "SamplesPerPixel", "PixelRepresentation", "NumberOfFrames"])
def test_an_empty_field_that_can_mean_only_one_thing_is_filled_in(tmp_path, name):
    assert read(tmp_path, dicom(STORED, **{name: None})) == STORED.tolist()


@pytest.mark.parametrize(
    ("words", "high_bit"),
    [(STORED << 4, 15), (STORED | 0x8000, 11), (STORED, 15)],
    ids=["high", "overlay", "misstated"],
)
def test_only_the_stored_bits_are_the_value(tmp_path, words, high_bit):
    assert read(tmp_path, dicom(words, BitsStored=12, HighBit=high_bit)) == STORED.tolist()


@pytest.mark.parametrize(
    ("name", "true", "stated"),
    [
        ("jpeg-2000.dcm", uid.JPEG2000Lossless, uid.ExplicitVRLittleEndian),
        ("jpeg-ls.dcm", uid.JPEGLSLossless, uid.ExplicitVRLittleEndian),
        ("jpeg.dcm", uid.JPEGBaseline8Bit, uid.ExplicitVRLittleEndian),
        ("IM0001", uid.ExplicitVRLittleEndian, uid.JPEGLosslessSV1),
    ],
)
def test_a_stale_transfer_syntax_does_no_harm(tmp_path, name, true, stated):
    def field(syntax):
        value = syntax.encode() + bytes(len(syntax) % 2)
        return b"UI" + len(value).to_bytes(2, "little") + value

    path = tmp_path / name
    FORMS[name](path, picture())
    expected, content = read_image(path), path.read_bytes()
    assert field(true) in content
    path.write_bytes(content.replace(field(true), field(stated)))
    np.testing.assert_array_equal(read_image(path), expected)


@pytest.mark.parametrize(("scale", "stated"), [(256, 12), (16, 11), (16, 8)])
def test_a_picture_deeper_than_bits_stored_is_not_folded(tmp_path, scale, stated):
    words = picture().astype(np.uint16) * scale + 1
    assert read(tmp_path, dicom(words, BitsStored=stated, HighBit=stated - 1)) == words.tolist()
    assert "more bits than" in read_picture(tmp_path / "a.dcm").doubts[0]


def test_an_overlay_of_any_shape_is_dropped(tmp_path):
    for seed in range(10):
        stored, drawn = picture(seed).astype(np.uint16) * 16, picture(seed + 1) > 25 * seed
        overlay = drawn.astype(np.uint16) << (12 + seed % 4)
        assert read(tmp_path, dicom(stored | overlay, BitsStored=12, HighBit=11)) == stored.tolist()


def test_grey_in_three_channels_is_still_inverted(tmp_path):
    dataset = dicom(np.dstack([255 - picture()] * 3), "RGB", PhotometricInterpretation="MONOCHROME1")
    assert read(tmp_path, dataset) == picture().tolist()


ENCODERS = {
    uid.JPEGLosslessSV1: lambda pixels: imagecodecs.jpeg8_encode(pixels, lossless=True, bitspersample=12),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda pixels: imagecodecs.jpeg2k_encode(pixels, reversible=True, codecformat="j2k"),
}
DEEP = picture().astype(np.uint16) * 16


def compressed(dataset, frame, syntax):
    dataset.PixelData = encapsulate([bytes(frame)], fragments_per_frame=3, has_bot=False)
    dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


@pytest.mark.parametrize("syntax", ENCODERS)
@pytest.mark.parametrize(
    "described",
    [DEEP.T.copy(), DEEP[1:], picture(), np.dstack([DEEP] * 3)],
    ids=["rows for columns", "a row less", "8 bits", "colour"],
)
def test_a_compressed_streams_own_description_holds(tmp_path, syntax, described):
    dataset = dicom(described, "RGB" if described.ndim == 3 else "MONOCHROME2")
    for stated in (syntax, uid.JPEGBaseline8Bit, uid.JPEG2000):
        assert read(tmp_path, compressed(dataset, ENCODERS[syntax](DEEP), stated)) == DEEP.tolist()


@pytest.mark.parametrize("syntax", ENCODERS)
def test_a_compressed_stream_that_is_cut_short_is_refused(tmp_path, syntax):
    frame = ENCODERS[syntax](DEEP)
    with pytest.raises(InputError, match="cut short"):
        read(tmp_path, compressed(dicom(DEEP), frame[: len(frame) // 2], syntax))


@pytest.mark.parametrize("syntax", [uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless])
def test_signed_values_survive_compression(tmp_path, syntax):
    signed = DEEP.astype(np.int16) - 2048
    save_dicom(tmp_path / "a.dcm", dicom(signed, bits=12), syntax)
    np.testing.assert_array_equal(read_image(tmp_path / "a.dcm"), signed)


def bundled(name):
    return Path(get_testdata_file(name, download=False))


def test_a_jpeg_with_a_slip_in_its_scan_header_reads_as_its_mended_twin():
    np.testing.assert_allclose(read_image(bundled("JPEG-lossy.dcm")), read_image(bundled("JPGExtended.dcm")), atol=2)


@pytest.mark.parametrize("form", ["RLE", "bigendian", "implicit", "jp2klossless", "jpeg_ls_lossless", "padded"])
def test_another_writers_encodings_give_one_picture(form):
    np.testing.assert_array_equal(read_image(bundled(f"MR_small_{form}.dcm")), read_image(bundled("MR_small.dcm")))


@pytest.mark.parametrize(
    ("source", "name"), [("DICOMDIR", "dicomdir"), ("test-SR.dcm", "report.dcm"), ("reportsi.dcm", "SR0001")]
)
def test_dicom_that_is_no_image_is_passed_over(tmp_path, source, name):
    (tmp_path / name).write_bytes(bundled(source).read_bytes())
    assert not is_image(tmp_path / name)
    with pytest.raises(InputError, match="holds no picture"):
        read_image(tmp_path / name)


def test_an_image_that_is_cut_short_is_not_passed_over(tmp_path):
    FORMS["IM0001"](tmp_path / "whole", picture())
    content = (tmp_path / "whole").read_bytes()
    for length in range(132, 600, 7):
        (tmp_path / "part").write_bytes(content[:length])
        assert is_image(tmp_path / "part"), length


@pytest.mark.parametrize(
    "form", ["dcmtk_+eb+cr", "dcmtk_+eb+cy+s2", "jpeg_gdcm", "jls_lossy_line", "gdcm_KY", "jpeg_lossy_gdcm"]
)
def test_colour_in_any_compression_gives_one_grey(form):
    expected = read_image(bundled("SC_rgb_rle.dcm"))
    assert np.median(np.abs(read_image(bundled(f"SC_rgb_{form}.dcm")) - expected)) <= 2


def test_the_header_names_the_patient_and_says_whether_the_pixels_do(tmp_path):
    save_dicom(path := tmp_path / "a.dcm", dicom(STORED, PatientID=" P 7 ", BurnedInAnnotation="YES"))
    found = read_picture(path)
    assert (found.patient_id, dicom_patient_id(path), found.burned_in) == ("P 7", "P 7", True)
    assert "P 7" not in repr(found) and dicom_patient_id(Path(__file__)) == ""
