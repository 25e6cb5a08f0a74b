// The entry point: photo input by file picker, paste and drop, and the global event listeners.
import { serverInfo } from "./api.js";
import { watchControls } from "./controls.js";
import { getElement, showMessage } from "./dom.js";
import { addPhotos } from "./photo-list.js";
import { Photo } from "./photo.js";
import { renderer } from "./renderer.js";
import { restoreSession } from "./session.js";
import "./aiming.js";
import "./brush.js";
import "./downloads.js";

const addFiles = (files, isPasted) => files.length && addPhotos([...files].map((file) => new Photo(file, isPasted)));

getElement("photo-files").accept = ["image/*", "video/*", ...serverInfo.suffixes].join();
getElement("open").onclick = getElement("pick").onclick = () => getElement("photo-files").click();
getElement("photo-files").onchange = ({ target }) => {
  addFiles(target.files);
  target.value = ""; // The same file may be chosen again.
};

addEventListener("paste", ({ clipboardData }) => addFiles(clipboardData.files, true));
addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.add("dropping");
});
addEventListener("dragleave", () => document.body.classList.remove("dropping"));
addEventListener("drop", (event) => {
  event.preventDefault();
  document.body.classList.remove("dropping");
  if (event.dataTransfer.files.length) addFiles(event.dataTransfer.files);
  else showMessage("Drop a photo's file. unbend does not open links.", { isError: true });
});
addEventListener("keydown", (event) => event.key === "Escape" && !event.defaultPrevented && showMessage(""));
getElement("dismiss").onclick = () => showMessage("");

watchControls((getChanges) => {
  showMessage("");
  renderer.updateSettings(getChanges(renderer.photo.settings));
});

restoreSession();
getElement("pick").disabled = false;
