// Moving through the pack: which picture is shown, the keys, and the dialogs.
const page = (() => {
  const AHEAD = 3; // Pictures are loaded before their turn, so that a key brings the next at once.
  const { state } = work;
  let pictures = new Map(), wholeShown = false, lastStep = "";

  const loaded = (image) => image.complete && image.naturalWidth > 0;
  const ownFile = (number) => `pictures/${number}.${task.suffix}`;
  const wholeFile = (number) => `pictures/${number}-whole.jpg`;

  function loadNearby() {
    const nearby = new Map();
    for (let number = Math.max(state.at - 1, 1); number <= Math.min(state.at + AHEAD, pack.count); number++) {
      for (const file of pack.placed ? [ownFile(number), wholeFile(number)] : [ownFile(number)]) {
        nearby.set(file, pictures.get(file) ?? Object.assign(new Image(), { onload: draw, onerror: draw, alt: "", src: file }));
      }
    }
    pictures = nearby;
  }

  function drawPictures() {
    const own = pictures.get(ownFile(state.at)), whole = pictures.get(wholeFile(state.at));
    const [large, small] = wholeShown ? [whole, own] : [own, whole];
    viewer.show(loaded(large) ? large : null);
    $("#absent").hidden = !large.complete || loaded(large);
    if (!pack.placed) return;
    if ($("#overview img").src !== small.src) $("#overview img").src = small.src;
    $("#overview-text").textContent = wholeShown ? "Back to the crop" : "Enlarge";
  }

  function draw() {
    const answer = state.answers[state.at], done = pack.count - work.unanswered().length;
    drawPictures();
    if (document.activeElement !== $("#position")) $("#position").value = state.at;
    $("#bar").value = done;
    $("#done").textContent = `${done} of ${pack.count} answered`;
    $("#download").classList.toggle("primary", done === pack.count && !state.downloaded);
    $("#previous").disabled = state.at === 1;
    $("#undo").disabled = !state.history.length;
    for (const button of $$("[data-answer]")) button.classList.toggle("chosen", button.dataset.answer === answer);
    const hint = task.draw() || (answer ? `Your answer here: ${task.describe(answer)}.` : "");
    $("#status").textContent = `${lastStep} ${hint}`.trim();
  }

  function go(number, step = "") {
    state.at = viewer.clamp(number, 1, pack.count);
    wholeShown = false;
    lastStep = step;
    task.forgetKey();
    loadNearby();
    draw();
  }

  function step(by) {
    if (state.at + by > pack.count) return finish();
    go(state.at + by);
    work.remember();
  }

  function answer(value) {
    if (!loaded(pictures.get(ownFile(state.at)))) return; // Nobody can judge a picture that is not on the screen.
    const number = state.at, wasOpen = !state.answers[number];
    work.change(value, undefined);
    go(number + 1, `Picture ${number}: ${task.describe(value)}.`);
    work.remember();
    if (number === pack.count || (wasOpen && !work.unanswered().length)) finish();
  }

  function undo() {
    if (task.forgetKey()) return draw();
    if (!state.history.length) return;
    $("#finish").close();
    work.undo();
    go(state.at, "Undone.");
  }

  function finish(savedAs) {
    const open = work.unanswered().length;
    const drafts = Object.values(state.drafts).filter(Boolean).length;
    const unconfirmed = drafts ? `, ${drafts} with boxes that count only once you confirm them` : "";
    const left = open ? `${open} of ${pack.count} still to answer${unconfirmed}` : `All ${pack.count} are answered`;
    $("#finish h1").textContent = savedAs ? "Downloaded" : left;
    $("#finish p").textContent = savedAs
      ? `${left}. Look for ${savedAs} among your downloads, and send that file back${open ? " when you have finished" : ""}.`
      : "Download your answers, and send that one file back.";
    $("#unanswered").hidden = !open;
    $("#finish-download").hidden = Boolean(savedAs);
    if (!$("#finish").open) $("#finish").showModal();
  }

  function download() {
    work.download();
    finish(pack.download);
    draw();
  }

  function toggleWhole() {
    wholeShown = pack.placed && !wholeShown;
    draw();
  }

  // Some keyboards need Shift for digits, and some have no Latin letters: there the key's place counts.
  function keyOf(event) {
    const digit = /^Digit([1-3])$/.exec(event.code), letter = /^Key(.)$/.exec(event.code);
    if (digit && event.key !== "+") return digit[1];
    return (letter && /^[^ -~]$/.test(event.key) ? letter[1] : event.key).toLowerCase();
  }

  const commands = new Map(Object.entries({
    arrowleft: () => step(-1), arrowright: () => step(1), z: undo, backspace: undo, w: toggleWhole, r: viewer.reset,
    escape: () => go(state.at), h: () => $("#guide").showModal(),
    "+": () => viewer.zoomBy(1.4), "=": () => viewer.zoomBy(1.4), "-": () => viewer.zoomBy(1 / 1.4),
  }));

  function onKey(event) {
    const key = keyOf(event), dialog = $("dialog[open]");
    if (event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z") || ["shift", "capslock", "tab"].includes(key)) return;
    if (event.target === $("#position") || (key === "enter" && event.target.matches("button"))) return;
    if (event.target.matches("[type=range]") && key.startsWith("arrow")) return;
    if (dialog) {
      if (dialog.id === "guide" && ["enter", "h"].includes(key)) dialog.close();
      if (dialog.id === "finish" && key === "z") undo();
    } else if (commands.has(key)) {
      event.preventDefault();
      if (!event.repeat || key.startsWith("arrow")) commands.get(key)();
    } else if (!event.repeat && task.press(key)) { // A key that is held down must not answer picture after picture.
      event.preventDefault();
    }
  }

  function load(file, fileWins, outcome) {
    work.load(file, fileWins);
    $("#conflict").close();
    $("#guide").close();
    go(state.at, outcome);
  }

  function askWhichWins(file, conflicts) {
    const pictures = conflicts.length === 1 ? "1 picture" : `${conflicts.length} pictures`;
    $("#conflict h1").textContent = `The file and this browser differ on ${pictures}`;
    $("#conflict span").textContent = conflicts.slice(0, 20).join(", ") + (conflicts.length > 20 ? " and more" : "");
    $("#take-file").onclick = () => load(file, true, `Loaded, with the file's answer to ${pictures}.`);
    $("#keep-own").onclick = () => load(file, false, `Loaded, but for ${pictures} kept from this browser.`);
    $("#conflict").showModal();
  }

  async function loadFile() {
    try {
      const file = work.read(await $("#file").files[0].text()), conflicts = work.conflicts(file);
      $("#load-problem").textContent = "";
      if (conflicts.length) askWhichWins(file, conflicts);
      else load(file, true, "Your answers are loaded.");
    } catch {
      $("#load-problem").textContent = "That file does not hold answers to this pack.";
    }
    $("#file").value = "";
  }

  addEventListener("keydown", onKey);
  // The second click of a double click would answer the next picture unseen, or press a button of a dialog just opened.
  addEventListener("click", (event) => event.detail > 1 && event.target.closest(".answers, footer") && event.stopPropagation(), true);
  // A clicked control gives up the focus, or it would take the Enter and arrow keys that come next.
  addEventListener("click", (event) => event.detail && event.target.closest("button, [type=range]")?.blur(), true);
  $("#stage").addEventListener("pointerdown", () => document.activeElement.blur());
  // With the pack open in two tabs, each follows the other and neither overwrites it.
  addEventListener("storage", (event) => {
    if (event.key !== work.STORE) return;
    work.recall();
    go(state.at);
  });
  for (const button of $$("[data-answer]")) button.onclick = () => answer(button.dataset.answer);
  for (const button of $$("[data-close]")) button.onclick = () => button.closest("dialog").close();
  for (const dialog of $$("dialog")) {
    dialog.onclose = () => {
      document.activeElement.blur();
      state.begun = true;
      work.remember();
    };
  }
  $("#previous").onclick = () => step(-1);
  $("#next").onclick = () => step(1);
  $("#position").onfocus = () => $("#position").select();
  $("#position").addEventListener("keydown", (event) => event.key === "Enter" && $("#position").blur());
  $("#position").onblur = (event) => {
    if (event.relatedTarget?.closest(".answers")) return draw(); // That answer is meant for the picture on the screen.
    step(viewer.clamp(Math.round($("#position").value) || state.at, 1, pack.count) - state.at);
  };
  $("#undo").onclick = undo;
  $("#help").onclick = commands.get("h");
  $("#download").onclick = $("#finish-download").onclick = download;
  $("#unanswered").onclick = () => {
    $("#finish").close();
    go(work.unanswered()[0]);
  };
  $("#load").onclick = () => $("#file").click();
  $("#file").onchange = loadFile;
  $("#overview")?.addEventListener("click", toggleWhole);

  go(state.at);
  work.remember();
  if (!state.begun) $("#guide").showModal();
  return { answer, draw };
})();
