// A rater's work: kept in the browser after every change, and handed back as one file.
const work = (() => {
  const STORE = `fedmolar-labels-${pack.id}`, UNDO_STEPS = 200;
  // Pictures are numbered from 1. A draft is a picture's boxes before the rater has confirmed them. `filed` marks the
  // pictures whose answer has been in a file, so that a later file can withdraw it.
  const state = { at: 1, answers: {}, drafts: {}, filed: {}, revision: 0, history: [], begun: false, downloaded: true };
  const numbers = Array.from({ length: pack.count }, (_, place) => place + 1);
  let remembered = true;

  function recall() {
    try {
      Object.assign(state, JSON.parse(localStorage.getItem(STORE)));
    } catch {
      remembered = false;
    }
  }

  function remember() {
    try {
      localStorage.setItem(STORE, JSON.stringify(state));
      remembered = true;
    } catch {
      remembered = false;
    }
    $("#unsaved").hidden = remembered;
  }

  function put(number, answer, draft) {
    state.answers[number] = answer;
    state.drafts[number] = draft;
    state.downloaded = false;
    remember();
  }

  function change(answer, draft) {
    const before = { at: state.at, answer: state.answers[state.at], draft: state.drafts[state.at] };
    state.history = [...state.history.slice(1 - UNDO_STEPS), before];
    put(state.at, answer, draft);
  }

  function undo() {
    const before = state.history.pop();
    if (!before) return;
    state.at = before.at;
    put(before.at, before.answer, before.draft);
  }

  const unanswered = () => numbers.filter((number) => !state.answers[number]);

  function download() {
    // The revision orders a rater's files. It always rises, whatever the clock says, and loading carries it over. It
    // keeps up with the clock, which is all that can order the files of two browsers that never met.
    state.revision = Math.max(state.revision + 1, Date.now());
    for (const number of numbers) if (state.answers[number]) state.filed[number] = true;
    const { revision, answers, drafts } = state, withdrawn = unanswered().filter((number) => state.filed[number]);
    const file = { format: 1, pack: pack.id, rater: pack.rater, saved: new Date(), revision, answers, withdrawn, drafts };
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([JSON.stringify(file)], { type: "application/json" }));
    link.download = pack.download;
    link.click();
    state.downloaded = true;
    remember();
  }

  // A downloaded file in the form of `state`. Only `answers` and `saved` are in every file.
  function read(text) {
    const { pack: id, saved, answers, drafts = {}, withdrawn = [], revision = Date.parse(saved) } = JSON.parse(text);
    if (id !== pack.id || !Number.isFinite(revision)) throw new Error("not this pack's answers");
    const filed = Object.fromEntries([...Object.keys(answers), ...withdrawn].map((number) => [number, true]));
    return { answers, drafts, filed, revision };
  }

  const touched = (side, number) => side.answers[number] || side.drafts[number] || side.filed[number];
  const content = (side, number) => JSON.stringify([side.answers[number], side.drafts[number]]);
  const differing = (file) => numbers.filter((number) => touched(file, number) && content(file, number) !== content(state, number));
  const conflicts = (file) => differing(file).filter((number) => touched(state, number));

  function load(file, fileWins) {
    const taken = differing(file).filter((number) => fileWins || !touched(state, number));
    for (const number of taken) {
      state.answers[number] = file.answers[number];
      state.drafts[number] = file.drafts[number];
    }
    state.history = state.history.filter((step) => !taken.includes(step.at)); // Undo must not bring back what lost.
    Object.assign(state.filed, file.filed);
    state.revision = Math.max(state.revision, file.revision);
    state.downloaded &&= !conflicts(file).length;
    state.at = unanswered()[0] ?? 1;
    remember();
  }

  addEventListener("beforeunload", (event) => remembered || state.downloaded || event.preventDefault());
  recall();
  return { STORE, state, recall, remember, change, undo, unanswered, download, read, conflicts, load };
})();
