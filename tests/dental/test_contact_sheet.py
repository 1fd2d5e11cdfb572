from PIL import Image

from fedmolar.dental.contact_sheet import ContactSheet
from fedmolar.dental.cutting import Crop
from fedmolar.dental.shapes import Box
from fedmolar_analysis.task import Task
from image_forms import picture


def test_crops_past_a_full_page_start_another(tmp_path):
    sheet = ContactSheet(tmp_path, Task())
    for number in range(50):
        sheet.add(Crop(38, picture(), Box(5, 5, 30, 30), None), f"Søren {number}", {"label": "1"})
    sheet.finish()
    sizes = {path.name: Image.open(path).size for path in tmp_path.iterdir()}
    assert sizes == {"contact-sheet.png": (8 * 200 + 8, 6 * 240 + 8), "contact-sheet-2.png": (2 * 200 + 8, 240 + 8)}
