// The download buttons, and the button that copies the command.
import { replaceFieldNames, serverInfo } from "./api.js";
import { conversion } from "./conversion.js";
import { getElement, showError, saveBlob, showMessage } from "./dom.js";
import { renderer } from "./renderer.js";

const FORMAT_NAMES = {
  unbend: "unbend JSON",
  opencv: "OpenCV",
  colmap: "COLMAP",
  ros: "ROS",
  kalibr: "Kalibr",
  gyroflow: "Gyroflow",
  stmap: "ST map (EXR)",
  ffmpeg: "FFmpeg",
};

function showNotice(name, note) {
  showMessage(note ? `${name}: ${note}` : "");
}

/** Keeps `note` under the download buttons, with the command at its end, if any, as code. */
function showExportNote(name, note) {
  const [text, ...command] = note.split(" run: ");
  getElement("export-text").textContent = `${name}: ${text}${command.length ? " run:" : ""}`;
  getElement("export-command").textContent = command.join(" run: ");
  getElement("export-note").hidden = false;
  getElement("export-note").scrollIntoView({ block: "nearest" });
}

/** `fetchFile` resolves to the response for a photo, and `showNote` receives the file's name and note. */
function bindDownloadButton(id, fetchFile, showNote = showNotice) {
  const button = getElement(id);
  button.onclick = async () => {
    if (button.ariaBusy === "true" && !conversion.photo) return;
    const wasBusy = button.ariaBusy === "true";
    button.ariaBusy = "true";
    showMessage("");
    try {
      const photo = renderer.photo;
      await renderer.pendingPreview;
      const response = await fetchFile(photo);
      const name = decodeURIComponent(response.headers.get("Content-Disposition").split("UTF-8''")[1]);
      saveBlob(await response.blob(), name);
      showNote(name, replaceFieldNames(decodeURIComponent(response.headers.get("Unbend-Note") ?? "")));
    } catch (error) {
      showError(error);
    }
    if (!wasBusy) button.ariaBusy = "false";
  };
}

const fetchResult = (photo) => (photo.isClip ? conversion.run(photo) : photo.fetchResource("result", photo.query));
const fetchCamera = (photo, format) => photo.fetchResource("camera", { ...photo.query, format });

for (const id of ["download", "download-photo", "download-clip"]) bindDownloadButton(id, fetchResult);
bindDownloadButton("download-mask", (photo) => photo.fetchResource("mask", photo.query));
bindDownloadButton("download-camera", (photo) => fetchCamera(photo, getElement("camera-format").value), showExportNote);
bindDownloadButton("command-camera", (photo) => fetchCamera(photo, "unbend"), () => {});
getElement("command-source").onclick = () => saveBlob(renderer.photo.file, renderer.photo.file.name);
const formatOptions = serverInfo.camera_formats.map((name) => new Option(FORMAT_NAMES[name] ?? name, name));
getElement("camera-format").append(...formatOptions);
getElement("camera-format").value = "unbend";

getElement("copy").onclick = async () => {
  if (renderer.pendingPreview) await renderer.pendingPreview;
  try {
    await navigator.clipboard.writeText(getElement("command").textContent);
    getElement("copy").textContent = "Copied";
    setTimeout(() => (getElement("copy").textContent = "Copy"), 1500);
  } catch {
    // Browsers deny clipboard access to plain HTTP pages that are not on loopback.
    getSelection().selectAllChildren(getElement("command"));
    showMessage("The command is selected: copy it from there.");
  }
};
