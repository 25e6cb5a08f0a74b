// The camera panel: the report, and the two overrides of the estimate (marked lines and a camera file).
import { replaceFieldNames } from "./api.js";
import { createElement, getElement, readInputText, showError, showMessage } from "./dom.js";
import { LineMarker } from "./marking.js";
import { renderer } from "./renderer.js";
import { viewer } from "./viewer.js";

const CONFIDENCE_LABELS = { high: "Confident", medium: "Partly sure", low: "Unsure", given: "From a file" };
const hintForm = getElement("camera-options");
let cameraFile = null;

const lineMarker = new LineMarker(async (lines) => {
  const photo = renderer.photo;
  if (await awaitCameraChange(photo, photo.applyMarks(lines))) lineMarker.revert(photo.marks);
});

/** Resets the panel for a newly displayed photo. */
export function resetCameraPanel() {
  hintForm.hidden = getElement("export-note").hidden = true;
}

function showReport({ report, marks, previousOverride }) {
  getElement("headline").textContent = report.headline;
  getElement("advice").textContent = replaceFieldNames(report.advice);
  getElement("warning").textContent = getElement("marking-warning").textContent = report.warning;
  getElement("confidence").textContent = CONFIDENCE_LABELS[report.confidence];
  getElement("confidence").className = report.confidence;
  const rows = Object.entries(report.facts)
    .map(([name, value]) => [createElement("dt", name), createElement("dd", value)]);
  getElement("facts").replaceChildren(...rows.flat());
  getElement("mark").textContent = marks.length ? `Edit marks (${marks.length})` : "Mark lines";
  getElement("restore").hidden = report.origin === "estimate";
  getElement("undo-camera").hidden = !previousOverride;
  getElement("undo-camera").textContent = `Back to ${previousOverride?.file?.name ?? "your marks"}`;
}

/** Awaits the camera `change` of `photo`, and resolves to its error, or to null if the server accepted it. */
async function awaitCameraChange(photo, change) {
  showMessage("");
  renderer.redraw(); // The preview is queued behind `change`.
  try {
    const names = (await change).map((name) => replaceFieldNames(`\`${name}\``));
    if (names.length) showMessage(`Reset for this camera: ${names.join(", ")}. Going back restores the values.`);
  } catch (error) {
    showError(error);
    return error;
  }
  if (photo === renderer.photo) showReport(photo);
  return null;
}

async function loadCamera() {
  viewer.setTool(null);
  const inputs = [...hintForm.elements].filter((input) => input.name);
  const hints = Object.fromEntries(inputs.map((input) => [input.name, readInputText(input)]));
  const photo = renderer.photo;
  const error = await awaitCameraChange(photo, photo.applyCameraFile(cameraFile, hints));
  hintForm.hidden = !error || photo !== renderer.photo;
  hintForm.elements[error?.field]?.focus();
}

function bindRestoreButton(id, startChange) {
  getElement(id).onclick = () => {
    viewer.setTool(null);
    getElement("mark").focus();
    awaitCameraChange(renderer.photo, startChange(renderer.photo));
  };
}

renderer.addEventListener("preview", () => showReport(renderer.photo)); // The settings may have changed the camera.
bindRestoreButton("restore", (photo) => photo.restoreEstimate());
bindRestoreButton("undo-camera", (photo) => photo.undoCameraChange());
getElement("mark").onclick = () => {
  if (viewer.tool === lineMarker) lineMarker.finish();
  else lineMarker.start(renderer.photo.marks);
};
getElement("load-camera").onclick = () => getElement("camera-file").click();
getElement("camera-file").onchange = ({ target }) => {
  [cameraFile] = target.files;
  target.value = "";
  hintForm.reset();
  if (cameraFile) loadCamera();
};
hintForm.onsubmit = (event) => {
  event.preventDefault();
  loadCamera();
};
getElement("cancel-camera").onclick = () => {
  hintForm.hidden = true;
  getElement("load-camera").focus();
  showMessage("");
};
