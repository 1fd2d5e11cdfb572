"""One picture, saved in every form that users bring."""

from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import tifffile
from PIL import Image
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate


def picture(seed=0, height=72, width=104):
    """Smooth, spanning 0 to 255, and unlike itself when turned, mirrored or inverted."""
    coarse = np.random.default_rng(seed).random((6, 8))
    values = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
    return np.rint((values - values.min()) / np.ptp(values) * 255).astype(np.uint8)


def dicom(pixels, interpretation="MONOCHROME2", bits=None, **fields):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.SOPClassUID, dataset.SOPInstanceUID = uid.SecondaryCaptureImageStorage, "1.2.3"
    dataset.PatientName, dataset.PatientID = "HEADER^MARKER", "HEADERMARKER"
    dataset.set_pixel_data(pixels, interpretation, bits or 8 * pixels.itemsize)
    for name, value in fields.items():
        setattr(dataset, name, value)
    return dataset


def save_dicom(path, dataset, compression=None):
    if compression:
        dataset.compress(compression)
    dataset.save_as(path, enforce_file_format=True)


def _twelve_bits(grey):
    return np.rint(grey * (4095 / 255)).astype(np.uint16)


def _palette(path, grey):
    order = np.random.default_rng(0).permutation(256).astype(np.uint8)
    image = Image.fromarray(np.argsort(order).astype(np.uint8)[grey])
    image.putpalette(np.repeat(order, 3).tobytes())
    image.save(path)


def _turned_jpeg(orientation, stored):
    def save(path, grey):
        exif = Image.Exif()
        exif[0x0112] = orientation
        Image.fromarray(stored(grey)).save(path, quality=98, exif=exif)

    return save


def _jpeg_dicom(path, grey):
    dataset = dicom(grey)
    dataset.PixelData = encapsulate([cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, 98])[1].tobytes()])
    dataset["PixelData"].is_undefined_length = True
    dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    save_dicom(path, dataset)


def _bare_dicom(path, grey):
    dataset = dicom(grey)
    del dataset.file_meta
    dataset.save_as(path, implicit_vr=True, little_endian=True)


def _as(mode):
    return lambda path, grey: Image.fromarray(grey).convert(mode).save(path)


def _stored(change, **options):
    return lambda path, grey: Image.fromarray(change(grey)).save(path, **options)


def _deep_colour(path, grey):
    cv2.imwrite(str(path), np.dstack([_twelve_bits(grey)] * 3))


def _encoded(encode, channels, **options):
    """12 bits in 16. An even number of channels ends with an opaque alpha."""

    def save(path, grey):
        planes = [_twelve_bits(grey)] * channels
        if channels % 2 == 0:
            planes[-1] = np.full(grey.shape, 65535, np.uint16)
        path.write_bytes(encode(np.dstack(planes), **options))

    return save


def _tiff(change, **options):
    return lambda path, grey: tifffile.imwrite(path, change(grey), **options)


def _dicom_of(change, *arguments, compression=None, **fields):
    return lambda path, grey: save_dicom(path, dicom(change(grey), *arguments, **fields), compression)


FORMS = {
    **{f"{mode}.{suffix}": _as(mode) for mode in ("L", "LA", "RGB", "RGBA") for suffix in ("png", "tif")},
    **{f"{mode}.bmp": _as(mode) for mode in ("L", "RGB")},
    **{f"palette.{suffix}": _palette for suffix in ("png", "tif", "bmp")},
    **{f"16-bit.{suffix}": _stored(lambda grey: grey.astype(np.uint16) * 257) for suffix in ("png", "tif")},
    **{f"12-bit.{suffix}": _stored(_twelve_bits) for suffix in ("png", "tif")},
    **{f"12-bit-colour.{suffix}": _deep_colour for suffix in ("png", "tif")},
    "big-endian.tif": _stored(lambda grey: _twelve_bits(grey).astype(">u2")),
    "float.tif": _stored(lambda grey: grey.astype(np.float32) / 255),
    "white-is-zero.tif": _stored(lambda grey: 4095 - _twelve_bits(grey), tiffinfo={262: 0}),
    "turned.tif": _stored(np.rot90, tiffinfo={274: 6}),
    "double.tif": _tiff(lambda grey: grey / 255, compression="lzw"),
    "webp.tif": _tiff(lambda grey: np.dstack([grey] * 3), compression="webp"),
    "planes.tif": _tiff(lambda grey: np.stack([_twelve_bits(grey)] * 3), photometric="rgb", planarconfig="separate"),
    "12-bit-alpha.tif": _encoded(imagecodecs.tiff_encode, 2, photometric="minisblack", extrasample="unassalpha"),
    "12-bit-alpha.png": _encoded(imagecodecs.png_encode, 2),
    "12-bit-alpha.jp2": _encoded(imagecodecs.jpeg2k_encode, 2, reversible=True),
    "12-bit-colour.jp2": _encoded(imagecodecs.jpeg2k_encode, 3, reversible=True),
    "12-bit-colour.ppm": _deep_colour,
    "12-bit.jpg": _encoded(imagecodecs.jpeg8_encode, 1, level=98, bitspersample=12),
    "upright.JPG": _turned_jpeg(1, np.asarray),
    "mirrored.jpg": _turned_jpeg(2, np.fliplr),
    "upside-down.jpg": _turned_jpeg(3, lambda grey: np.rot90(grey, 2)),
    "turned.jpeg": _turned_jpeg(6, np.rot90),
    "8-bit.dcm": _dicom_of(np.asarray),
    "IM0001": _dicom_of(_twelve_bits, "MONOCHROME2", 12),
    "1.2.840.5": _dicom_of(_twelve_bits, "MONOCHROME2", 12),
    "no-preamble": _bare_dicom,
    "monochrome1.dcm": _dicom_of(lambda grey: 4095 - _twelve_bits(grey), "MONOCHROME1", 12),
    "monochrome1-window.dcm": _dicom_of(
        lambda grey: 4095 - _twelve_bits(grey), "MONOCHROME1", 12, WindowCenter=2048, WindowWidth=4096
    ),
    "signed.dcm": _dicom_of(lambda grey: (grey.astype(np.int32) * 257 - 32768).astype(np.int16)),
    "rescaled.dcm": _dicom_of(lambda grey: 255 - grey, RescaleSlope=-2, RescaleIntercept=100),
    "rescaled-window.dcm": _dicom_of(
        lambda grey: 255 - grey, RescaleSlope=-1, RescaleIntercept=255, WindowCenter=128, WindowWidth=256
    ),
    "colour.dcm": _dicom_of(lambda grey: np.dstack([grey] * 3), "RGB"),
    "rle.dcm": _dicom_of(_twelve_bits, "MONOCHROME2", 12, compression=uid.RLELossless),
    "jpeg-ls.dcm": _dicom_of(_twelve_bits, "MONOCHROME2", 12, compression=uid.JPEGLSLossless),
    "jpeg-2000.dcm": _dicom_of(_twelve_bits, "MONOCHROME2", 12, compression=uid.JPEG2000Lossless),
    "jpeg.dcm": _jpeg_dicom,
}


def sample(name):
    """A file that was once misread, and the picture that it holds."""
    folder = Path(__file__).parent / "fixtures" / "inputs" / name
    return next(folder.glob("x.*")), np.asarray(Image.open(folder / "expected.png"))
