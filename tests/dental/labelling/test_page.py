"""The raters' page in a real browser, from a pack on disk to a merged table."""

import json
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
LAPTOP, TABLET = {"width": 1366, "height": 600}, {"width": 768, "height": 1024}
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
        self.saved_as = download.value.suggested_filename
        self.page.click("#finish [data-close]")
        return json.loads(Path(path).read_text())["answers"]

    def load(self, path, choice=None):
        """Returns what the page asked, if a `choice` had to be made."""
        self.press("h")
        self.page.set_input_files("#file", path)
        question = self.page.inner_text("#conflict[open]") if choice else None
        if choice:
            self.page.click(choice)
        self.page.wait_for_selector("#guide", state="hidden")
        return question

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


def make_box_packs(cli, *names):
    Path("xrays").mkdir()
    for name in names:
        Image.fromarray(np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH), np.uint8)).save(f"xrays/{name}")
    rows = "".join(f"{name},38,700,250,800,350\n{name},48,200,250,300,350\n" for name in names)
    Path("boxes.csv").write_text(f"image,tooth,x0,y0,x1,y1\n{rows}")
    assert cli("label", "xrays", "--correct", "boxes.csv", "--raters", "A", "--out", "work").code == 0


def merged_answers(cli, *files):
    """What counts for each of the pack's pictures."""
    assert cli("merge-labels", "work", *files, "--out", "merged").code == 0
    return pd.read_csv("merged/answers.csv", dtype=str, keep_default_na=False)["answer"].tolist()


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

    assert cli("crop", "clinic/images", "--boxes", "boxed/boxes.csv", "--out", "cut").code == 0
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
    make_box_packs(cli, "a.png")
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


def test_in_a_long_pack_the_next_picture_is_there_when_the_key_has_been_handled(cli, rater):
    """No clock is read: the picture must be in place within the key's own event, and few others be loaded."""
    make_packs(cli, 100)
    watch = "addEventListener('load', () => addEventListener('keydown', () => seen = $('#sheet img')?.src))"
    dentist, asked = rater("work/packs/A", script=watch), []
    dentist.page.on("request", lambda request: asked.append(request.url))
    dentist.page.click("#position")
    dentist.press("9", "0", "Enter")
    for number in range(90, 94):
        with dentist.page.expect_event("requestfinished", lambda done, n=number: done.url.endswith(f"/{n + 4}.png")):
            dentist.press("1")
        assert dentist.page.evaluate("seen").endswith(f"/{number + 1}.png")
    assert len(asked) < 12 and dentist.page.inner_text("#done") == "4 of 100 answered"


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


def test_a_file_that_differs_from_the_browser_is_counted_and_the_rater_chooses(cli, rater):
    make_packs(cli, 5)
    at_work, at_home = rater("work/packs/A"), rater("work/packs/A")
    at_work.press("1", "1", "1")
    at_work.download("first.json")
    at_home.load("first.json")
    at_home.press("u", "ArrowLeft", "ArrowLeft", "2", "b")
    corrected = at_home.download("corrected.json")
    assert corrected == {"1": "1", "2": "1", "3": "2B", "4": "unreadable"}

    assert "differ on 1 picture" in at_work.load("corrected.json", "#keep-own")
    assert at_work.download("kept.json") == corrected | {"3": "1"}
    assert "numbers: 3." in at_work.load("corrected.json", "#take-file")
    assert at_work.download("taken.json") == corrected


def test_a_later_file_corrects_and_withdraws_though_its_clock_lags(cli, rater):
    make_packs(cli, 4)
    first = rater("work/packs/A")
    first.press("1", "1")
    first.download("1.json")
    lagging = rater("work/packs/A")
    lagging.page.clock.set_fixed_time("2001-01-01")
    lagging.load("1.json")
    lagging.press("ArrowLeft", "3", "c", "u")
    assert lagging.download("2.json") == {"1": "1", "2": "3C", "3": "unreadable"}
    lagging.press("z")
    lagging.download("3.json")
    assert json.loads(Path("3.json").read_text())["saved"].startswith("200")
    assert merged_answers(cli, "3.json", "2.json", "1.json") == ["1", "3C", "", ""]
    assert "numbers: 3." in lagging.load("2.json", "#keep-own")  # Nor does loading bring the answer back unasked.


def test_undoing_an_answer_that_was_never_filed_withdraws_no_other_browsers(cli, rater):
    make_packs(cli, 3)
    first, second = rater("work/packs/A"), rater("work/packs/A")
    first.press("1")
    first.download("1.json")
    second.press("u", "z", "ArrowRight", "u")
    second.download("2.json")
    assert merged_answers(cli, "1.json", "2.json") == ["1", "unreadable", ""]


def test_a_slip_of_the_hand_answers_and_undoes_no_other_picture(cli, rater):
    make_packs(cli, 6)
    dentist = rater("work/packs/A")
    dentist.page.wait_for_selector("#sheet img")
    dentist.page.dblclick("[data-answer='2A']", delay=50)
    dentist.press("2", "Backspace", "a", "3", "z", "b", "2", "Escape", "c")
    assert dentist.at == 2
    dentist.page.click("#position")
    dentist.press("3")
    dentist.page.click("[data-answer='3A']")  # With picture 2 still on the screen.
    assert dentist.download("back.json") == {"1": "2A", "2": "3A"}


def test_changed_boxes_count_only_once_confirmed_and_travel_in_the_file(cli, rater):
    make_box_packs(cli, "a.png", "b.png")
    first = rater("work/packs/A")
    first.page.wait_for_selector("#sheet img")
    first.page.dblclick("#confirm", delay=50)
    assert list(first.download("confirmed.json")) == ["1"]
    first.press("ArrowLeft")
    first.drag(850, 100, 900, 150)
    assert "Not confirmed" in first.page.inner_text("#status")
    assert first.download("swiped.json") == {}
    assert merged_answers(cli, "confirmed.json", "swiped.json") == ["", ""]

    second = rater("work/packs/A")
    second.load("swiped.json")
    second.press("Enter")
    drawn = np.multiply(second.download("last.json")["1"]["38"], [WIDTH, HEIGHT] * 2)
    np.testing.assert_allclose(drawn, [850, 100, 900, 150], atol=1.5)


def test_two_studies_in_folders_of_one_name_have_their_own_titles_and_downloads(cli, rater):
    make_packs(cli, 2)
    assert cli("label", "manifest.csv", "--raters", "A", "--out", "other/work").code == 0
    names = []
    for folder in ("work", "other/work"):
        dentist = rater(f"{folder}/packs/A")
        dentist.download("back.json")
        names += [dentist.page.title(), dentist.saved_as]
    assert len(set(names)) == 4 and all("work" in name for name in names)


def test_the_roots_of_class_3_are_drawn_well_below_the_canal_and_no_others_are(cli, rater):
    make_packs(cli, 2)
    below = """svg => {
        const roots = svg.querySelector('.roots'), path = $('#roots'), canal = svg.querySelector('.canal');
        const point = (step) => path.getPointAtLength(step).matrixTransform(roots.getScreenCTM());
        const lowest = Math.max(...Array.from({ length: path.getTotalLength() }, (_, step) => point(step).y));
        return (lowest - canal.getBoundingClientRect().bottom) / canal.getBoundingClientRect().height;
    }"""
    page = rater("work/packs/A").page
    widths = {name: page.locator(f"[data-answer='{name}'] svg").evaluate(below) for name in CLASSES[:-1]}
    assert all(width > 1 if name[0] == "3" else width < 0 for name, width in widths.items()), widths
    assert widths["1"] < -1 < widths["2A"]


def test_every_control_is_on_the_screen_and_big_enough_for_a_finger(cli, rater):
    make_box_packs(cli, "a.png")
    Image.open("xrays/a.png").crop((700, 250, 800, 350)).save("crop.png")
    Path("crops.csv").write_text("image,radiograph\ncrop.png,a\n")
    for out, options in {"paper": (), "own": ("--classes", "sound", "caries")}.items():
        assert cli("label", "crops.csv", "--radiographs", "xrays", "--raters", "A", *options, "--out", out).code == 0
    measure = "controls => controls.map(each => each.getBoundingClientRect().toJSON())"
    for folder in ("paper", "own", "work"):
        page = rater(f"{folder}/packs/A").page
        for width, height in ((1366, 600), (1280, 640), (768, 1024), (1024, 768)):
            page.set_viewport_size({"width": width, "height": height})
            places = page.locator("header button, main button, main input").evaluate_all(measure)
            page.keyboard.press("h")
            places += page.locator("#guide button").evaluate_all(measure)
            page.keyboard.press("h")
            assert len(places) > 15
            for place in places:
                assert min(place["width"], place["height"]) >= 44 and min(place["left"], place["top"]) >= 0
                assert place["right"] <= width and place["bottom"] <= height
