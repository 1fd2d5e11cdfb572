import numpy as np
import pytest
from pydicom import dcmread, uid
from pydicom.dataset import Dataset
from pydicom.pixels import apply_modality_lut, apply_voi_lut

from fedmolar.data.images.preprocessing import to_bytes
from fedmolar.data.images.reading import read_image, read_picture
from fedmolar.errors import InputError
from image_forms import dicom, picture, sample, save_dicom

STORED = np.array([[0, 500, 1000, 1250, 1500, 4000]], np.uint16)
RAMP = np.array([[0, 1, 2, 3]], np.uint16)
ENTRIES = [0, 10, 20, 100]


@pytest.fixture
def read(tmp_path):
    def run(dataset, syntax=uid.ExplicitVRLittleEndian):
        dataset.file_meta.TransferSyntaxUID = syntax
        save_dicom(tmp_path / "a.dcm", dataset)
        return read_picture(tmp_path / "a.dcm")

    return run


@pytest.fixture
def shown(read):
    """The first row, from 0 to 1."""

    def run(*arguments):
        row = read(*arguments).pixels[0]
        return (row - row.min()) / np.ptp(row)

    return run


def item(**fields):
    dataset = Dataset()
    dataset.update(fields)
    return [dataset]


def table(descriptor, entries):
    dataset = Dataset()
    dataset.add_new("LUTDescriptor", "SS" if min(descriptor) < 0 else "US", descriptor)
    dataset.add_new("LUTData", "OW" if isinstance(entries, bytes) else "US", entries)
    return [dataset]


def words(entries, order="<"):
    return np.array(entries, f"{order}u2").tobytes()


@pytest.mark.parametrize("name", ["voi-lut-8bit-entries", "voi-lut-short", "empty-rescale", "mono2-inverse"])
def test_a_devices_file_gives_the_expected_picture(name):
    path, expected = sample(name)
    np.testing.assert_allclose(to_bytes(read_image(path)), expected, atol=1)


def test_padding_does_not_set_the_range():
    path, expected = sample("pixel-padding")
    levels = to_bytes(read_image(path))
    inside = dcmread(path).pixel_array != -32768
    np.testing.assert_allclose(levels[inside], to_bytes(expected[inside]), atol=1)
    assert not levels[~inside].any()


@pytest.mark.parametrize(
    ("interpretation", "expected"), [("MONOCHROME2", [0, 0, 0.5, 0.75, 1, 1]), ("MONOCHROME1", [1, 1, 0.5, 0.25, 0, 0])]
)
def test_the_first_window_applies_after_rescaling(shown, interpretation, expected):
    fields = {"RescaleSlope": 2, "RescaleIntercept": -1000, "WindowCenter": [1000, 5], "WindowWidth": [2000, 10]}
    assert shown(dicom(STORED, interpretation, 12, **fields)) == pytest.approx(expected, abs=1e-3)


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
def test_windows_equal_pydicoms(read, function):
    random = np.random.default_rng(0)
    for signed in (0, 1) * 5:
        stored = (random.integers(0, 4096, (16, 16)) - 2048 * signed).astype(np.int16 if signed else np.uint16)
        dataset = dicom(stored, bits=12, VOILUTFunction=function, RescaleIntercept=int(random.integers(-999, 999)))
        dataset.RescaleSlope, dataset.Modality = round(random.uniform(0.5, 2), 3), "CT"
        dataset.WindowCenter, dataset.WindowWidth = random.integers(2, 2000, 2).tolist()
        expected = apply_voi_lut(apply_modality_lut(stored, dataset), dataset)
        black, white = apply_voi_lut(np.array([-1e6, 1e6]), dataset)
        np.testing.assert_allclose(read(dataset).pixels, (expected - black) / (white - black), atol=1e-6)


@pytest.mark.parametrize(
    "fields",
    [
        {"WindowCenter": 0, "WindowWidth": 0},
        {"WindowCenter": None, "WindowWidth": None},
        {"WindowCenter": 2000.5, "WindowWidth": 4001, "VOILUTFunction": ""},
        {"RescaleSlope": 0, "RescaleIntercept": 0},
        {"RescaleIntercept": -2000, "WindowCenter": 0.5, "WindowWidth": 4001},
        {"RescaleSlope": 1e-4, "WindowCenter": 0.2, "WindowWidth": 0.4},
        {"VOILUTSequence": table([4096, 0, 16], words([0] * 4096))},
        {"VOILUTSequence": item(), "ModalityLUTSequence": [], "PresentationLUTShape": "", "PixelPaddingValue": None},
    ],
)
def test_fields_that_are_empty_or_alone_leave_the_picture_whole(shown, fields):
    assert shown(dicom(STORED, **fields)) == pytest.approx(STORED[0] / 4000)


def test_a_decimal_comma_is_read_and_other_text_is_named(tmp_path):
    path = tmp_path / "a.dcm"
    save_dicom(path, dicom(STORED, RescaleSlope="0.25", RescaleIntercept=0))
    content = path.read_bytes()
    path.write_bytes(content.replace(b"0.25", b"0,25"))
    np.testing.assert_array_equal(read_image(path), STORED / 4)
    path.write_bytes(content.replace(b"0.25", b"none"))
    with pytest.raises(InputError, match="Rescale Slope is not a number"):
        read_image(path)


def test_an_enhanced_file_keeps_its_steps_in_functional_groups(shown):
    dataset = dicom(
        STORED,
        SharedFunctionalGroupsSequence=item(PixelValueTransformationSequence=item(RescaleSlope=2)),
        PerFrameFunctionalGroupsSequence=item(FrameVOILUTSequence=item(WindowCenter=2000.5, WindowWidth=2001)),
    )
    assert shown(dataset) == pytest.approx([0, 0, 0.5, 0.75, 1, 1])


@pytest.mark.parametrize("sequence", ["VOILUTSequence", "ModalityLUTSequence"])
@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize(
    ("stored", "descriptor", "entries"),
    [
        pytest.param(RAMP, [4, 0, 16], ENTRIES, id="numbers"),
        pytest.param(RAMP, [4, 0, 12], words(ENTRIES), id="12 bits"),
        pytest.param(RAMP, [4, 0, 8], words(ENTRIES), id="8 bits, one to a word"),
        pytest.param(RAMP, [4, 0, 8], bytes(ENTRIES), id="8 bits, two to a word"),
        pytest.param(RAMP, [4, 0, 8], [0x0A00, 0x6414], id="8 bits, two to a number"),
        pytest.param(RAMP, [4, 0, 16], bytes(ENTRIES), id="8 bits, declared as 16"),
        pytest.param(RAMP, [5, 0, 8], bytes([*ENTRIES, 100, 0]), id="an odd count of bytes"),
        pytest.param(RAMP, [4, 0, 8], words(np.multiply(ENTRIES, 256)), id="deeper than declared"),
        pytest.param(RAMP + np.uint16([0, 0, 0, 9]), [5, 0, 16], words(ENTRIES), id="one short"),
        pytest.param(RAMP + np.uint16([0, 0, 0, 9]), [4, 0, 16], words([*ENTRIES, 0]), id="one too many"),
        pytest.param(RAMP + 65532, [0, 0, 16], words([0] * 65532 + ENTRIES), id="65536 entries"),
        pytest.param(np.uint16([[0, 40001, 40002, 65535]]), [4, 40000, 16], ENTRIES, id="inputs past both ends"),
        pytest.param(RAMP + 40000, [4, 40000 - 65536, 16], ENTRIES, id="first wrongly signed"),
        pytest.param(RAMP.astype(np.int16) - 2, [4, 65534, 16], ENTRIES, id="first wrongly unsigned"),
        pytest.param(
            np.int16([[-30000, -29999, -29998, 9000]]), [40000, 35536, 16], words(ENTRIES + [100] * 39996), id="wide"
        ),
    ],
)
def test_a_table_applies_however_it_is_written(shown, sequence, syntax, stored, descriptor, entries):
    assert shown(dicom(stored, **{sequence: table(descriptor, entries)}), syntax) == pytest.approx([0, 0.1, 0.2, 1])


def test_a_big_endian_table_applies(shown):
    dataset = dicom(RAMP, VOILUTSequence=table([4, 0, 16], words([0, 100, 200, 1000], ">")))
    dataset.PixelData = words(RAMP, ">")
    assert shown(dataset, uid.ExplicitVRBigEndian) == pytest.approx([0, 0.1, 0.2, 1])


@pytest.mark.parametrize("count", [1000, 2048])
def test_a_table_that_lacks_what_the_pixels_need_is_refused(read, count):
    with pytest.raises(InputError, match=f"{count:,} of its 4,096 entries"):
        read(dicom(STORED, VOILUTSequence=table([4096, 0, 16], words(range(count)))))


def test_zeros_that_fill_up_a_table_do_not_turn_the_brightest_pixels_black(read):
    filled = table([4096, 0, 16], words([*range(3500), *[0] * 596]))
    assert read(dicom(STORED, VOILUTSequence=filled)).pixels.tolist() == [[0, 500, 1000, 1250, 1500, 3499]]


def test_the_steps_apply_in_order(shown):
    dataset = dicom(RAMP, ModalityLUTSequence=table([4, 0, 16], ENTRIES), WindowCenter=20.5, WindowWidth=41)
    assert shown(dataset) == pytest.approx([0, 0.25, 0.5, 1])
    dataset.PresentationLUTSequence = table([5, 0, 16], [0, 1, 4, 9, 16])
    with pytest.raises(InputError, match="Presentation LUT"):
        shown(dataset)


def test_a_palette_of_many_8_bit_entries_applies(read):
    dataset = dicom(STORED, "PALETTE COLOR", 12)
    for colour in ("Red", "Green", "Blue"):
        dataset.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [4096, 0, 8])
        dataset.add_new(f"{colour}PaletteColorLookupTableData", "OW", bytes(n // 16 for n in range(4096)))
    np.testing.assert_array_equal(read(dataset).pixels, STORED // 16)


@pytest.mark.parametrize(
    ("interpretation", "fields", "inverted", "doubted"),
    [
        ("MONOCHROME2", {"PresentationLUTShape": "IDENTITY"}, False, False),
        ("MONOCHROME1", {"PresentationLUTShape": "INVERSE"}, True, False),
        ("MONOCHROME2", {"PresentationLUTShape": "INVERSE"}, True, True),
        ("MONOCHROME1", {"PresentationLUTShape": "IDENTITY"}, True, True),
    ],
)
def test_a_picture_is_inverted_once_at_most(read, interpretation, fields, inverted, doubted):
    found = read(dicom(RAMP, interpretation, 2, **fields))
    np.testing.assert_array_equal(found.pixels, 3 - RAMP if inverted else RAMP)
    assert bool(found.doubts) == doubted


def test_a_window_that_misses_the_picture_is_refused(read):
    deep = picture().astype(np.uint16) * 16
    for dataset in (dicom(STORED, WindowCenter=0, WindowWidth=2), dicom(deep, WindowCenter=128, WindowWidth=256)):
        with pytest.raises(InputError, match="hides the picture"):
            read(dataset)
    assert not read(dicom(deep, WindowCenter=2048, WindowWidth=2048)).doubts
    assert not read(dicom(deep, WindowCenter=128, WindowWidth=256, Modality="CT")).doubts


@pytest.mark.parametrize("interpretation", ["MONOCHROME2", "MONOCHROME1"])
@pytest.mark.parametrize(
    ("dtype", "padding", "stated", "fields"),
    [
        pytest.param(np.uint16, [0, 0], [0], {}, id="low"),
        pytest.param(np.uint16, [65535, 65535], [65535], {}, id="high"),
        pytest.param(np.uint16, [3, 50], [0, 50], {}, id="a range"),
        pytest.param(np.uint16, [4000, 4090], [4095, 4000], {}, id="a range downwards"),
        pytest.param(np.int16, [-2000, -2000], [63536], {}, id="wrongly unsigned"),
        pytest.param(np.uint16, [65535, 65535], [-1], {}, id="wrongly signed"),
        pytest.param(np.int16, [-32768, -32768], [-32768], {"BitsStored": 12}, id="outside the stored bits"),
        pytest.param(np.int16, [-2000, -2000], [-2000], {"RescaleSlope": 2, "RescaleIntercept": 9}, id="rescaled"),
        pytest.param(np.uint16, [0, 0], [0], {"WindowCenter": 2048, "WindowWidth": 4096}, id="windowed"),
    ],
)
def test_padding_is_black_and_outside_the_range(shown, interpretation, dtype, padding, stated, fields):
    dataset = dicom(np.array([[*padding, 1000, 1100, 1400]], dtype), interpretation, **fields)
    for name, value in zip(("PixelPaddingValue", "PixelPaddingRangeLimit"), stated, strict=False):
        dataset.add_new(name, "SS" if value < 0 else "US", value)
    expected = [0, 0.25, 1] if interpretation == "MONOCHROME2" else [1, 0.75, 0]
    assert shown(dataset) == pytest.approx([0, 0, *expected], abs=1e-5)


@pytest.mark.parametrize("value", [1000, 4001])
def test_a_padding_value_that_the_picture_reaches_is_picture(read, value):
    dataset = dicom(np.append(STORED, [[4001]], axis=1).astype(np.uint16))
    dataset.add_new("PixelPaddingValue", "US", value)
    assert read(dataset).pixels.tolist() == [[*STORED[0], 4001]]


@pytest.mark.parametrize(("kind", "dtype"), [("Float", "f4"), ("DoubleFloat", "f8")])
@pytest.mark.parametrize("value", [np.nan, -1e9])
def test_real_numbers_have_their_own_padding(shown, kind, dtype, value):
    dataset = dicom(RAMP, BitsAllocated=8 * int(dtype[1]), **{f"{kind}PixelPaddingValue": value})
    del dataset.PixelData, dataset.BitsStored, dataset.HighBit, dataset.PixelRepresentation
    setattr(dataset, f"{kind}PixelData", np.array([value, 0.5, 0.75, 1.5], dtype).tobytes())
    assert shown(dataset) == pytest.approx([0, 0, 0.25, 1])
