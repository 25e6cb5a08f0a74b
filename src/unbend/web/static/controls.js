// Two-way binding between the form controls and a photo's settings.
import { serverInfo } from "./api.js";
import { getElement, readInputText } from "./dom.js";
import { buildAimChanges, DEFAULT_SETTINGS, getAim, isAimed, isPanoramic, NO_AIM } from "./settings.js";

const MAX_RECTILINEAR_DEG = 170; // Above this, the image centre shrinks to a few pixels.
const fields = getElement("settings").elements;

function readValue(input) {
  if (input.type === "range") return input.valueAsNumber;
  return input.type === "checkbox" ? input.checked : input.type === "text" ? readInputText(input) || null : input.value;
}

/** Returns the changes to `settings` when the control `name` takes `value`. */
function listChanges(name, value, settings) {
  if (name in NO_AIM) return buildAimChanges(settings, { [name]: value });
  if (name === "level") return { level: value === "level", upright: value === "upright" };
  const changes = { [name]: value };
  // The valid field of view depends on these.
  if (["frame", "projection", "squeeze", "region", "digital_lens", "mounting"].includes(name)) changes.fov = null;
  if (name === "projection" && value === "natural") Object.assign(changes, NO_AIM);
  if (name === "projection" && isPanoramic(changes)) Object.assign(changes, { pitch: null, roll: null, extend: 0 });
  return changes;
}

/** Calls `onChange` on input, with a function that maps the current settings to the changed ones. */
export function watchControls(onChange) {
  for (const input of [...fields].filter(({ name }) => name in DEFAULT_SETTINGS)) {
    const event = input.type === "text" ? "onchange" : "oninput"; // Text applies once it is complete.
    input[event] = () => onChange((settings) => listChanges(input.name, readValue(input), settings));
    if (input.type === "range") input.ondblclick = () => onChange(() => ({ [input.name]: DEFAULT_SETTINGS[input.name] }));
  }
  getElement("settings").onsubmit = (event) => event.preventDefault();
  getElement("auto-fov").onclick = () => {
    onChange(() => ({ fov: null }));
    getElement("fov").focus();
  };
  getElement("refill").onclick = () => onChange(({ seed }) => ({ seed: seed + 1 }));
  // Reset is for the Adjust section, which excludes these.
  getElement("reset").onclick = () =>
    onChange(({ file_type, codec, time }) => ({ ...DEFAULT_SETTINGS, file_type, codec, time }));
}

/** Updates the controls from `photo`. `preview`, the latest one, supplies the automatic field of view. */
export function showControls(photo, preview) {
  const { settings, report } = photo;
  document.body.dataset.kind = photo.isClip ? "clip" : "photo";
  for (const input of fields) {
    if (input.type === "checkbox") input.checked = settings[input.name];
    else if (input.type === "select-one") input.value = settings[input.name];
    else if (input.type === "text" && input !== document.activeElement) input.value = settings[input.name] ?? "";
  }
  fields.frame.value = settings.frame;
  fields.level.value = settings.upright ? "upright" : settings.level ? "level" : "off";
  showViewControls(photo, preview);
  getElement("force-field").hidden = !preview.is_exempt;
  fields.squeeze.disabled = fields.region.disabled = fields.digital_lens.disabled = report.origin === "file";
  // These need one lens to correct.
  const isCorrectable = report.has_single_lens && !(preview.is_exempt && !settings.force);
  getElement("mark").disabled = getElement("protect").disabled = fields.strength.disabled = !isCorrectable;
  const isFilled = preview.border_kind === "generated";
  fields.fill_method.disabled = !isFilled;
  getElement("refill").hidden = !isFilled || settings.fill_method === "generator" || !preview.border.length;
  showClipControls(photo);
}

function showViewControls(photo, preview) {
  const { settings } = photo;
  const fovDeg = settings.fov ?? Math.round(preview.fov_deg);
  const lensLimitDeg = Math.min(350, Math.max(120, Math.round(photo.report.camera.dfov_deg) + 20));
  const projectionLimitDeg = settings.projection === "rectilinear" ? MAX_RECTILINEAR_DEG : 360;
  const mayBeFullCircle = isPanoramic(settings) || !photo.report.has_single_lens;
  fields.fov.max = Math.max(fovDeg, Math.min(mayBeFullCircle ? 360 : lensLimitDeg, projectionLimitDeg));
  showSlider("strength", settings.strength, `${Math.round(100 * settings.strength)}%`);
  showSlider("fov", fovDeg, `${fovDeg}°`);
  showSlider("extend", settings.extend, `${settings.extend}%`);
  for (const [name, angleDeg] of Object.entries(getAim(photo))) showSlider(name, angleDeg, `${angleDeg}°`);
  fields.extend.disabled = preview.projection === "equirectangular";
  getElement("auto-fov").hidden = settings.fov === null;
  getElement("aim-sliders").hidden = !isAimed(settings);
}

function showClipControls({ isClip, durationS, settings }) {
  const limitS = serverInfo.limits.clip_seconds;
  const isTooLong = isClip && durationS > limitS;
  getElement("download").textContent = isClip ? "Convert" : "Download";
  getElement("download").disabled = getElement("download-clip").disabled = isTooLong;
  getElement("too-long").textContent = isTooLong
    ? `The page converts clips of up to ${limitS} s. For this one, adjust it here and run the command below.`
    : "";
  if (!isClip) return;
  fields.time.max = durationS.toFixed(2);
  showSlider("time", settings.time, `${settings.time.toFixed(2)} s`);
}

function showSlider(name, value, text) {
  const input = fields[name];
  input.value = value;
  input.setAttribute("aria-valuetext", text);
  input.style.setProperty("--track-fraction", `${(100 * (value - input.min)) / (input.max - input.min)}%`);
  getElement(`${name}-value`).textContent = text;
}
