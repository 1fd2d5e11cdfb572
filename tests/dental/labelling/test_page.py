"""The raters' page in a real browser, from a pack on disk to a merged table."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fedmolar.dental.phantoms.radiographs import HEIGHT, WIDTH, write_radiographs
from fedmolar.settings.schema import PhantomSettings
from support.browser import chromium
from support.raters import pictures

pytestmark = pytest.mark.usefixtures("undrawn")
LAPTOP, TABLET = {"width": 1366, "height": 650}, {"width": 768, "height": 1024}
CLASSES = ("1", "2A", "2B", "2C", "3A", "3B", "3C", "unreadable")


class Rater:
    """One browser profile with one pack open."""

    def __init__(self, context, pack):
        self.context, self.folder, self.faults = context, Path(pack).resolve(), []
        self.open()

    def open(self):
        self.page = self.context.new_page()
        self.page.on("pageerror", lambda error: self.faults.append(error))
        self.page.on("request", lambda sent: sent.url.startswith(self.folder.as_uri()) or self.faults.append(sent.url))
        self.page.goto((self.folder / "open-me.html").as_uri())

    def press(self, *keys):
        for key in keys:
            self.page.wait_for_function("document.querySelector('#sheet img')")
            self.page.keyboard.press(key)

    def label(self, answer):
        self.press(*("u" if answer == "unreadable" else answer.lower()))

    def on_screen(self, x, y):
        """Where a pixel of a phantom radiograph is shown."""
        sheet = self.page.locator("#sheet img").bounding_box()
        return sheet["x"] + sheet["width"] * x / WIDTH, sheet["y"] + sheet["height"] * y / HEIGHT

    def drag(self, x0, y0, x1, y1):
        self.page.mouse.move(*self.on_screen(x0, y0))
        self.page.mouse.down()
        self.page.mouse.move(*self.on_screen(x1, y1))
        self.page.mouse.up()

    def touch(self, *moments):
        """Each moment holds the place of every finger, in the radiograph's pixels as they lie at the start."""
        session = self.context.new_cdp_session(self.page)
        points = [[dict(zip("xy", self.on_screen(*finger), strict=True)) for finger in each] for each in moments]
        for kind, fingers in zip(["Start", *["Move"] * (len(points) - 1), "End"], [*points, []], strict=True):
            if (
                kind == "End"
            ):  # Fingers that lift in motion start a fling, and Chromium spends the next tap on stopping it.
                self.page.wait_for_timeout(200)
            session.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": fingers})

    def download(self, path):
        button = "#finish-download" if self.page.is_visible("#finish") else "#download"
        with self.page.expect_download() as download:
            self.page.click(button)
        download.value.save_as(path)
        return json.loads(Path(path).read_text())["answers"]

    @property
    def at(self):
        return int(self.page.input_value("#position"))


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def rater(browser, tmp_path, monkeypatch):
    """Opens a pack, and afterwards checks that no script failed and nothing outside the pack was asked for."""
    monkeypatch.chdir(tmp_path)
    opened = []

    def start(pack, viewport=LAPTOP, script="", **options):
        context = browser.new_context(viewport=viewport, **options)
        context.set_default_timeout(120_000)
        context.add_init_script(script)
        opened.append(Rater(context, pack))
        opened[-1].page.click("#guide [data-close]")
        return opened[-1]

    yield start
    for each in opened:
        each.context.close()
        assert not each.faults


def make_packs(cli, crops, *options):
    rng = np.random.default_rng(0)
    for case in range(crops):
        Image.fromarray(rng.integers(0, 256, (16, 16), np.uint8)).save(f"{case}.png")
    pd.DataFrame({"image": [f"{case}.png" for case in range(crops)]}).to_csv("manifest.csv", index=False)
    assert cli("label", "manifest.csv", "--raters", "A", "--repeats", 0, "--out", "work", *options).code == 0


def outlined_boxes(name):
    shapes = json.loads(Path("clinic/annotations", name).with_suffix(".json").read_text())["shapes"]
    return {int(each["label"]): [*np.min(each["points"], 0), *np.max(each["points"], 0)] for each in shapes}


def test_from_bare_radiographs_to_a_manifest_with_a_reload_half_way(cli, rater):
    write_radiographs(Path("clinic"), PhantomSettings(sites=1, scale=0.02))
    assert cli("label", "clinic/images", "--boxes", "--raters", "A", "--out", "boxing").code == 0
    dentist, shown = rater("boxing/packs/A"), pictures(Path("boxing"), "A")
    for number, name in shown.items():
        for box in outlined_boxes(name).values():
            dentist.drag(*box)
        if number == 2:
            dentist.page.reload()  # With boxes drawn but not confirmed.
        dentist.press("Enter")
    dentist.download("boxes.json")
    assert cli("merge-labels", "boxing", "boxes.json", "--out", "boxed").code == 0
    drawn = pd.read_csv("boxed/boxes.csv").set_index(["image", "tooth"]).loc[:, "x0":"y1"]
    expected = {(name, tooth): box for name in shown.values() for tooth, box in outlined_boxes(name).items()}
    assert set(drawn.index) == set(expected) and len(shown) > 2
    np.testing.assert_allclose(drawn, [expected[each] for each in drawn.index], atol=1.5)

    shutil.copy("boxed/boxes.csv", "clinic/images")
    assert cli("crop", "clinic/images", "--format", "boxes", "--out", "cut").code == 0
    assert cli("label", "cut", "--radiographs", "clinic/images", "--raters", "A", "--out", "work").code == 0
    dentist, shown = rater("work/packs/A"), pictures(Path("work"), "A")
    truth = {name: CLASSES[-1 - place % 8] for place, name in enumerate(sorted(set(shown.values())))}
    for number, name in shown.items():
        if number == len(shown) // 2:
            dentist.label("3C" if truth[name] == "1" else "1")
            dentist.page.close()
            dentist.open()
            dentist.press("z")
        assert dentist.at == number
        dentist.label(truth[name])
    dentist.download("labels.json")
    merged = cli("merge-labels", "work", "labels.json", "--out", "merged")
    assert merged.code == 0 and "Not finished" not in merged.out
    labels = pd.read_csv("merged/manifest.csv", dtype=str).set_index("image")["subclass"].to_dict()
    assert labels == {f"../cut/{name}": answer for name, answer in truth.items() if answer != "unreadable"}


def test_boxes_are_corrected_by_finger_and_a_pinch_draws_none(cli, rater):
    Path("xrays").mkdir()
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH), np.uint8)).save("xrays/a.png")
    Path("boxes.csv").write_text("image,tooth,x0,y0,x1,y1\na.png,38,700,250,800,350\na.png,48,200,250,300,350\n")
    assert cli("label", "xrays", "--correct", "boxes.csv", "--raters", "A", "--out", "work").code == 0
    dentist = rater("work/packs/A", TABLET, has_touch=True)
    dentist.touch([(250, 300)], [(230, 340)])
    dentist.page.tap("[data-remove='38']")
    dentist.page.tap("#undo")
    dentist.touch([(730, 200), (770, 200)], [(700, 200), (800, 200)], [(690, 200), (810, 200)])
    assert dentist.page.locator("#sheet img").bounding_box()["width"] > 2 * TABLET["width"]
    dentist.touch([(800, 350)], [(810, 320)])
    dentist.page.tap("#confirm")
    dentist.download("back.json")
    assert cli("merge-labels", "work", "back.json", "--out", "merged").code == 0
    corrected = pd.read_csv("merged/boxes.csv").loc[:, "tooth":"y1"]
    np.testing.assert_allclose(corrected, [[38, 700, 250, 810, 320], [48, 180, 290, 280, 390]], atol=1.5)


def test_in_a_pack_of_1000_the_next_picture_is_there_when_the_key_has_been_handled(cli, rater):
    """No clock is read: the picture must be in place within the key's own event, and few others be loaded."""
    make_packs(cli, 1000)
    watch = "addEventListener('load', () => addEventListener('keydown', () => seen = $('#sheet img')?.src))"
    dentist, asked = rater("work/packs/A", script=watch), []
    dentist.page.on("request", lambda request: asked.append(request.url))
    dentist.page.fill("#position", "990")
    dentist.press("Enter")
    for number in range(990, 994):
        with dentist.page.expect_event("requestfinished", lambda done, n=number: done.url.endswith(f"/{n + 4}.png")):
            dentist.press("1")
        assert dentist.page.evaluate("seen").endswith(f"/{number + 1}.png")
    assert len(asked) < 12 and dentist.page.inner_text("#done") == "4 of 1000 answered"


def test_no_answer_comes_from_a_held_key_half_a_class_or_a_missing_picture(cli, rater):
    make_packs(cli, 4)
    Path("work/packs/A/pictures/4.png").unlink()
    dentist = rater("work/packs/A")
    dentist.press("2", "ArrowRight", "a")
    for _ in range(3):
        dentist.page.keyboard.down("1")
    dentist.page.keyboard.up("1")
    assert dentist.at == 3
    dentist.press("2", "3", "B")
    dentist.page.wait_for_selector("#absent")
    dentist.page.keyboard.press("1")
    assert dentist.download("back.json") == {"2": "1", "3": "3B"}


def test_own_classes_stay_text_and_work_goes_on_in_another_browser(cli, rater):
    classes = ("sound", '</script><b>"caries"')
    make_packs(cli, 3, "--classes", *classes)
    forgetful = "Storage.prototype.setItem = () => { throw new Error('full') }"
    first = rater("work/packs/A", script=forgetful)
    assert first.page.is_visible("#unsaved") and classes[1] in first.page.inner_text("aside")
    first.press("2")
    first.download("half.json")
    Path("other.json").write_text(json.dumps(json.loads(Path("half.json").read_text()) | {"pack": "another"}))

    second = rater("work/packs/A")
    second.press("h")
    second.page.set_input_files("#file", "other.json")
    second.page.wait_for_selector("text=does not hold answers to this pack")
    second.page.set_input_files("#file", "half.json")
    second.page.wait_for_selector("#guide", state="hidden")
    second.press("1", "u")
    assert second.download("all.json") == {"1": classes[1], "2": "sound", "3": "unreadable"}


def test_every_control_is_on_the_screen_and_big_enough_for_a_finger(cli, rater):
    make_packs(cli, 2)
    dentist = rater("work/packs/A")
    for size in (LAPTOP, TABLET, {"width": 1024, "height": 700}):
        dentist.page.set_viewport_size(size)
        places = dentist.page.evaluate("$$('header button, main button').map(b => b.getBoundingClientRect().toJSON())")
        assert len(places) > len(CLASSES)
        for place in places:
            assert min(place["width"], place["height"]) >= 44 and min(place["left"], place["top"]) >= 0
            assert place["right"] <= size["width"] and place["bottom"] <= size["height"]
