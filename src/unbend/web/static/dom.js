// DOM helpers. Text is inserted only through `textContent`, so a file name is never parsed as HTML.

export const getElement = (id) => document.getElementById(id);
export const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

export function createElement(tag, text = "") {
  return Object.assign(document.createElement(tag), { textContent: text });
}

/** Returns the trimmed value of `input`. A decimal comma, the only separator on some keypads, becomes a point. */
export function readInputText(input) {
  return input.inputMode === "decimal" ? input.value.trim().replace(",", ".") : input.value.trim();
}

export function formatPathData(polylines, suffix = "") {
  return polylines.filter((line) => line.length).map((line) => `M${line.join("L")}${suffix}`).join("");
}

export function saveBlob(blob, name) {
  const link = Object.assign(createElement("a"), { href: URL.createObjectURL(blob), download: name });
  link.click();
  // The browser's save dialog may still be open.
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

let noticeTimer;

/** Shows `text`, or hides the message if it is empty. A notice times out; an error stays until it is cleared. */
export function showMessage(text, { isError = false } = {}) {
  clearTimeout(noticeTimer);
  getElement("message").hidden = !text;
  getElement("message").classList.toggle("error", isError);
  getElement("message-text").textContent = text;
  if (text && !isError) noticeTimer = setTimeout(() => showMessage(""), 8000);
}

/** Adds the error `text` to the errors that are shown, on its own line. */
export function appendError(text) {
  const isShowingError = !getElement("message").hidden && getElement("message").classList.contains("error");
  const lines = isShowingError ? getElement("message-text").textContent.split("\n") : [];
  showMessage([...new Set([...lines, text])].join("\n"), { isError: true });
}

export function showError(error) {
  if (error.name !== "AbortError") showMessage(error.message, { isError: true });
}
