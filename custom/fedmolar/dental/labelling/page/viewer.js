// The picture, with zoom, panning, brightness and contrast. A point on it is [x, y] in fractions of its sides.
const viewer = (() => {
  const MOST_ZOOM = 12;
  const stage = $("#stage"), sheet = $("#sheet"), pointers = new Map();
  let picture = null, zoom = 1, centre = [0.5, 0.5];
  let tool = null; // What one finger or the left button does, if not panning: start, move, end and cancel.
  let usingTool = false;

  const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

  function layOut() {
    if (!picture) return;
    const room = [stage.clientWidth, stage.clientHeight], natural = [picture.naturalWidth, picture.naturalHeight];
    const scale = zoom * Math.min(room[0] / natural[0], room[1] / natural[1]);
    const size = natural.map((side) => side * scale);
    centre = centre.map((middle, axis) => {
      const half = Math.min(room[axis] / size[axis] / 2, 0.5);
      return clamp(middle, half, 1 - half);
    });
    const [left, top] = centre.map((middle, axis) => room[axis] / 2 - middle * size[axis]);
    Object.assign(sheet.style, { left: `${left}px`, top: `${top}px`, width: `${size[0]}px`, height: `${size[1]}px` });
  }

  function pointAt([x, y]) {
    const edges = sheet.getBoundingClientRect();
    return [(x - edges.left) / edges.width, (y - edges.top) / edges.height];
  }

  // The part of the picture that was under `from` on the screen ends up under `to`.
  function move(from, to, factor = 1) {
    if (!picture) return;
    const held = pointAt(from), before = zoom;
    zoom = clamp(zoom * factor, 1, MOST_ZOOM);
    const under = pointAt(to);
    centre = centre.map((middle, axis) => held[axis] - ((under[axis] - middle) * before) / zoom);
    layOut();
  }

  function zoomBy(factor) {
    zoom = clamp(zoom * factor, 1, MOST_ZOOM);
    layOut();
  }

  function show(image) {
    if (image === picture) return;
    cancelTool();
    picture?.remove();
    picture = image;
    sheet.hidden = !image;
    if (image) sheet.prepend(image);
    zoomBy(0);
  }

  function adjust() {
    const [brightness, contrast] = ["#brightness", "#contrast"].map((slider) => 2 ** $(slider).value);
    sheet.style.setProperty("--filter", `brightness(${brightness}) contrast(${contrast})`);
  }

  function reset() {
    $("#brightness").value = $("#contrast").value = 0;
    adjust();
    zoomBy(0);
  }

  function cancelTool() {
    if (usingTool) tool.cancel();
    usingTool = false;
  }

  function grip() {
    const [first, second = first] = pointers.values();
    return {
      middle: [(first[0] + second[0]) / 2, (first[1] + second[1]) / 2],
      spread: Math.hypot(first[0] - second[0], first[1] - second[1]) || 1,
    };
  }

  stage.onpointerdown = (event) => {
    if (!picture) return;
    stage.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, [event.clientX, event.clientY]);
    cancelTool(); // A second finger means a pinch, not a box.
    usingTool = Boolean(tool) && pointers.size === 1 && event.button === 0;
    if (usingTool) tool.start(pointAt([event.clientX, event.clientY]), event.pointerType === "touch");
  };
  stage.onpointermove = (event) => {
    if (!pointers.has(event.pointerId)) return;
    const before = grip();
    pointers.set(event.pointerId, [event.clientX, event.clientY]);
    const after = grip();
    if (usingTool) tool.move(pointAt(after.middle));
    else move(before.middle, after.middle, after.spread / before.spread);
  };
  stage.onpointerup = (event) => {
    pointers.delete(event.pointerId);
    const finished = usingTool;
    usingTool = false;
    if (finished) tool.end();
  };
  stage.onpointercancel = (event) => {
    pointers.delete(event.pointerId);
    cancelTool();
  };
  stage.oncontextmenu = (event) => event.preventDefault();
  stage.onwheel = (event) => {
    event.preventDefault();
    const at = [event.clientX, event.clientY];
    move(at, at, Math.exp(-clamp(event.deltaY, -25, 25) / 125));
  };
  new ResizeObserver(layOut).observe(stage);
  $("#zoom-in").onclick = () => zoomBy(1.4);
  $("#zoom-out").onclick = () => zoomBy(1 / 1.4);
  $("#reset").onclick = reset;
  $("#brightness").oninput = $("#contrast").oninput = adjust;
  adjust();

  function use(chosen) {
    tool = chosen;
    stage.classList.add("drawing-boxes");
  }

  return { sheet, clamp, show, zoomBy, reset, use };
})();
