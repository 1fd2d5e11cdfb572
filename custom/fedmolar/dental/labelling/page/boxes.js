// The task of drawing the lower third molars. An answer holds each tooth's [left, top, right, bottom], in fractions.
const task = (() => {
  const LEAST_SIDE = 10, REACH = { mouse: 10, finger: 22 }; // In pixels of the screen.
  let drag = null;

  // A radiograph faces its viewer, so the patient's left, 38, is on the right.
  const toothAt = (box) => (box[0] + box[2] > 1 ? "38" : "48");
  const inside = (point) => point.map((value) => viewer.clamp(value, 0, 1));
  const onScreen = (across, down) => [across * viewer.sheet.clientWidth, down * viewer.sheet.clientHeight];
  const without = (tooth) => Object.fromEntries(Object.entries(current()).filter(([name]) => name !== tooth));

  function current() {
    const { at, answers, drafts } = work.state;
    if (answers[at]) return answers[at] === "unreadable" ? {} : answers[at];
    return drafts[at] ?? pack.start[at] ?? {};
  }

  // A stray swipe also draws a box, so every change must be confirmed.
  function edit(boxes) {
    if (JSON.stringify(boxes) !== JSON.stringify(current())) work.change(undefined, boxes);
    page.draw();
  }

  function start(point, byFinger) {
    drag = { anchor: inside(point) };
    for (const [tooth, box] of Object.entries(current())) {
      const [width, height] = onScreen(box[2] - box[0], box[3] - box[1]);
      const reach = Math.min(byFinger ? REACH.finger : REACH.mouse, Math.hypot(width, height) / 3);
      const corner = [[0, 1], [2, 1], [0, 3], [2, 3]].find(
        ([x, y]) => Math.hypot(...onScreen(box[x] - point[0], box[y] - point[1])) < reach,
      );
      if (corner) drag = { tooth, anchor: [box[2 - corner[0]], box[4 - corner[1]]] };
      else if (point.every((value, axis) => value > box[axis] && value < box[axis + 2])) drag = { tooth, held: point, from: box };
    }
  }

  function move(point) {
    if (drag.held) {
      const shift = point.map((value, axis) => viewer.clamp(value - drag.held[axis], -drag.from[axis], 1 - drag.from[axis + 2]));
      drag.box = drag.from.map((edge, side) => edge + shift[side % 2]);
    } else {
      const end = inside(point);
      drag.box = [Math.min, Math.max].flatMap((pick) => end.map((value, axis) => pick(value, drag.anchor[axis])));
    }
    draw();
  }

  function end() {
    const { box, tooth } = drag;
    drag = null;
    if (!box || Math.min(...onScreen(box[2] - box[0], box[3] - box[1])) < LEAST_SIDE) return page.draw();
    const rounded = box.map((edge) => Number(edge.toFixed(5)));
    edit({ ...without(tooth), [toothAt(rounded)]: rounded });
  }

  function cancel() {
    drag = null;
    draw();
  }

  function outline([tooth, [left, top, right, bottom]]) {
    const { at, answers } = work.state, element = document.createElement("div");
    const untouched = !answers[at] && String(pack.start[at]?.[tooth]) === String([left, top, right, bottom]);
    element.className = untouched ? "box suggested" : "box";
    element.innerHTML = "<b></b><i></i><i></i><i></i><i></i>";
    element.firstChild.textContent = tooth;
    element.style.inset = [top, 1 - right, 1 - bottom, left].map((edge) => `${100 * edge}%`).join(" ");
    return element;
  }

  function describe(answer) {
    if (answer === "unreadable") return answer;
    const teeth = Object.keys(answer).reverse();
    return ["neither molar", `only ${teeth[0]}`, teeth.join(" and ")][teeth.length];
  }

  function draw() {
    const boxes = drag?.box ? { ...without(drag.tooth), [toothAt(drag.box)]: drag.box } : current();
    const any = Object.keys(boxes).length > 0, answer = work.state.answers[work.state.at];
    for (const old of $$(".box")) old.remove();
    viewer.sheet.append(...Object.entries(boxes).map(outline));
    for (const button of $$("[data-remove]")) button.disabled = !boxes[button.dataset.remove];
    $("#confirm").disabled = !any;
    $("#confirm span").textContent = any ? `Confirm ${describe(boxes)}` : "Confirm";
    $("#neither").classList.toggle("chosen", Boolean(answer) && answer !== "unreadable" && !any);
    if (answer) return "";
    if (any && work.state.drafts[work.state.at]) return "Not confirmed yet. Confirm when the boxes are right.";
    return any ? "Confirm when the boxes are right." : "Drag a box around each lower third molar.";
  }

  function press(key) {
    const button = $({ enter: "#confirm", n: "#neither", u: "[data-answer]" }[key]);
    button?.click();
    return Boolean(button);
  }

  viewer.use({ start, move, end, cancel });
  for (const button of $$("[data-remove]")) button.onclick = () => edit(without(button.dataset.remove));
  $("#confirm").onclick = () => page.answer(current());
  $("#neither").onclick = () => page.answer({});
  return { suffix: "jpg", press, draw, describe, forgetKey: () => false };
})();
