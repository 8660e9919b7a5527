// Each shortcut presses or focuses whatever has it as its data-key. The pages work without this.
"use strict";

let sent = false; // a second key before the next page would judge the same case again
addEventListener("pageshow", () => { sent = false; });

addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  if (sent || (question && !confirm(question))) return event.preventDefault();
  sent = true;
  setTimeout(() => { sent = false; }, 5000); // the load may have been stopped
});

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const field = event.target.closest("input, select");
  if (field) {
    if (event.key === "Escape" || (event.key === "Enter" && field.name === "note")) field.blur();
    return;
  }
  // By Shift alone, so that Caps Lock cannot change what a verdict is about.
  const key = event.shiftKey ? event.key.toUpperCase() : event.key.toLowerCase();
  const target = document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (target) {
    event.preventDefault();
    if (target.matches("input")) target.focus();
    else if (!event.repeat) target.click();
  } else if (key === "j" || key === "k") {
    const rows = [...document.querySelectorAll("body:not(.case-page) .row-link")];
    rows[Math.max(rows.indexOf(document.activeElement) + (key === "j" ? 1 : -1), 0)]?.focus();
  }
});
