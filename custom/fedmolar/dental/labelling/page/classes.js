// The task of choosing a class for each crop, by button or by one or two keys.
const task = (() => {
  const buttons = $$("[data-keys]");
  let typed = ""; // The first of two keys.

  function press(key) {
    const starting = (keys) => buttons.filter((button) => button.dataset.keys.startsWith(keys));
    const keys = starting(typed + key).length ? typed + key : key;
    const [button] = starting(keys);
    typed = button && button.dataset.keys !== keys ? keys : "";
    if (button && !typed) page.answer(button.dataset.answer);
    else page.draw();
    return Boolean(button);
  }

  function draw() {
    for (const button of buttons) button.classList.toggle("begun", typed !== "" && button.dataset.keys.startsWith(typed));
    return typed ? `Now press A, B or C for class ${typed}.` : "";
  }

  // Returns whether a class had been begun.
  function forgetKey() {
    const begun = typed !== "";
    typed = "";
    return begun;
  }

  return { suffix: "png", press, draw, describe: (answer) => answer, forgetKey };
})();
