// A rater's work: kept in the browser after every change, and handed back as one file.
const work = (() => {
  const STORE = `fedmolar-labels-${pack.id}`, UNDO_STEPS = 200;
  // Pictures are numbered from 1. A draft is a picture's boxes before the rater has confirmed them.
  const state = { at: 1, answers: {}, drafts: {}, history: [], begun: false, downloaded: true };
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

  function unanswered() {
    return Array.from({ length: pack.count }, (_, place) => place + 1).filter((number) => !state.answers[number]);
  }

  function download() {
    const file = { format: 1, pack: pack.id, rater: pack.rater, saved: new Date().toISOString(), answers: state.answers };
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([JSON.stringify(file)], { type: "application/json" }));
    link.download = `answers-${pack.name}.json`;
    link.click();
    state.downloaded = true;
    remember();
    return link.download;
  }

  // Answers already in this browser stay, so that loading an old file cannot lose newer work.
  function load(text) {
    const file = JSON.parse(text);
    if (file.pack !== pack.id) throw new Error("another pack");
    for (const [number, answer] of Object.entries(file.answers)) state.answers[number] ??= answer;
    state.at = unanswered()[0] ?? 1;
    remember();
  }

  addEventListener("beforeunload", (event) => remembered || state.downloaded || event.preventDefault());
  recall();
  return { STORE, state, recall, remember, change, undo, unanswered, download, load };
})();
