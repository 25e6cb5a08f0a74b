// The client-side state of a photo or clip.
import { HTTP_NOT_FOUND, HTTP_UNPROCESSABLE, readFile, requestApi, requestJson, serverInfo } from "./api.js";
import { buildQuery, DEFAULT_SETTINGS, isAimed, isPanoramic, NO_AIM } from "./settings.js";

// An override replaces the estimated camera. It is { marks }, { file, hints }, or empty for the estimate itself.
const NO_OVERRIDE = Object.freeze({});
const isEstimate = (override) => !override.marks && !override.file;
const selectCalibrationSettings = ({ force, squeeze, region, digital_lens, mounting }) =>
  ({ force, squeeze, region, digital_lens, mounting });
// A 360° panorama has a camera only while it is aimed or unwrapped.
const buildReportKey = (settings) =>
  JSON.stringify([selectCalibrationSettings(settings), isAimed(settings) || isPanoramic(settings)]);

/** The server may evict a photo at any time, so this keeps all the state needed to upload it again. */
export class Photo {
  #idPromise = null;
  #cameraChanges = Promise.resolve();
  #reportKey = null; // The settings that `report` is for, as JSON.
  #override = NO_OVERRIDE;
  #history = []; // The earlier overrides, each with the settings that were discarded when it was replaced.
  #snapshot = null; // From before a reload, until the server has returned the file.
  id = null; // While the photo is on the server.
  report = null;
  settings = DEFAULT_SETTINGS;
  lastValidSettings = DEFAULT_SETTINGS; // The last settings whose preview succeeded.

  constructor(file, isPasted = false) {
    Object.assign(this, { file, isPasted, name: file?.name });
  }

  static fromSnapshot(snapshot) {
    const { id, name, isPasted } = snapshot;
    const settings = { ...DEFAULT_SETTINGS, ...snapshot.settings };
    const photo = Object.assign(new Photo(null, isPasted), { id, name, settings, lastValidSettings: settings });
    photo.#snapshot = snapshot;
    return photo;
  }

  /** Returns JSON data from which `fromSnapshot` restores this photo, while the server still has it. */
  toSnapshot() {
    const { id, name, isPasted, lastValidSettings: settings } = this;
    const { marks, file } = this.#override;
    const history = this.#history.filter(({ override }) => !override.file);
    return this.#snapshot ?? { id, name, isPasted, settings, marks, cameraName: file?.name, history };
  }

  get marks() {
    return this.#override.marks ?? [];
  }

  get isClip() {
    return typeof this.durationS === "number";
  }

  get query() {
    return buildQuery(this.settings);
  }

  /** The override that `undoCameraChange` restores, or null if that is the estimate. */
  get previousOverride() {
    const override = this.#history.at(-1)?.override;
    return override && !isEstimate(override) ? override : null;
  }

  /** Resolves to the photo's id on the server. */
  open() {
    this.#idPromise ??= (this.#snapshot ? this.#reclaim() : this.#upload()).catch((error) => {
      this.#idPromise = null;
      throw error;
    });
    return this.#idPromise;
  }

  /** Frees the photo on the server: now, or with `delay` unless a reloaded page reclaims it. */
  close({ delay = false } = {}) {
    const sendDelete = (id) => requestApi(`photos/${id}`, { delay }, { method: "DELETE", keepalive: true });
    (this.id ? sendDelete(this.id) : this.#idPromise?.then(sendDelete))?.catch(() => {});
    this.id = this.#idPromise = null;
  }

  /** Resolves once all queued camera changes have completed. */
  waitForCameraChanges() {
    return this.#cameraChanges;
  }

  fetchResource(resource, query, signal) {
    return this.#sendWithId((id) => requestApi(`photos/${id}/${resource}`, query, { signal }));
  }

  /** Fetches the report again if the settings that the camera depends on have changed. */
  async refreshReport() {
    const key = buildReportKey(this.settings);
    if (key === this.#reportKey) return;
    this.report = await (await this.fetchResource("report", this.query)).json();
    this.#reportKey = key;
  }

  // Each camera change resolves to the names of the settings that the new camera made invalid.

  applyMarks(marks) {
    return this.#enqueueCameraChange(() => {
      if (marks.length) return this.#override.marks ? this.#setOverride({ marks }) : this.#pushOverride({ marks });
      return this.#override.marks ? this.#popOverride() : [];
    });
  }

  applyCameraFile(file, hints) {
    return this.#enqueueCameraChange(async () => {
      // A copy, which can be sent again after the file on disk has changed.
      const copy = new File([await readFile(file, serverInfo.limits.camera_bytes)], file.name);
      return this.#pushOverride({ file: copy, hints });
    });
  }

  restoreEstimate() {
    const findDiscarded = () => this.#history.findLast(({ override }) => isEstimate(override))?.discarded;
    return this.#enqueueCameraChange(() => this.#pushOverride(NO_OVERRIDE, findDiscarded()));
  }

  undoCameraChange() {
    return this.#enqueueCameraChange(() => this.#popOverride());
  }

  /** Runs camera changes in request order, so that the last one takes effect. */
  #enqueueCameraChange(runChange) {
    const change = this.#cameraChanges.then(runChange);
    this.#cameraChanges = change.catch(() => {});
    return change;
  }

  async #pushOverride(override, restoredSettings) {
    const entry = { override: this.#override, discarded: {} };
    const discardedNames = await this.#setOverride(override, restoredSettings, entry.discarded);
    this.#history.push(entry);
    return discardedNames;
  }

  async #popOverride() {
    const { override = NO_OVERRIDE, discarded } = this.#history.at(-1) ?? {};
    const discardedNames = await this.#setOverride(override, discarded, {});
    this.#history.pop();
    return discardedNames;
  }

  /** Settings that the new camera does not allow are reset, and their values are written to `discarded`. */
  async #setOverride(override, restoredSettings = {}, discarded = this.#history.at(-1)?.discarded ?? {}) {
    const settings = { ...this.settings, ...restoredSettings };
    this.report = await this.#sendWithId((id) => this.#sendOverride(id, override, settings));
    this.#override = override;
    const resets = this.report.camera.up ? {} : { level: false, upright: false };
    if (override.file) Object.assign(resets, { squeeze: null, region: null, digital_lens: "auto" });
    await this.fetchResource("preview", buildQuery({ ...settings, ...resets })).catch((error) => {
      if (error.status === HTTP_UNPROCESSABLE) Object.assign(resets, { fov: null, ...NO_AIM });
    });
    const discardedNames = Object.keys(resets).filter((name) => resets[name] !== settings[name]);
    for (const name of discardedNames) discarded[name] = settings[name];
    this.lastValidSettings = { ...settings, ...resets };
    this.settings = { ...this.settings, ...restoredSettings, ...resets };
    this.#reportKey = buildReportKey({ ...DEFAULT_SETTINGS, ...selectCalibrationSettings(this.lastValidSettings) });
    return discardedNames;
  }

  #sendOverride(id, { marks = [], file, hints }, settings) {
    if (file) {
      const query = { name: file.name, force: settings.force, ...hints };
      return requestJson(`photos/${id}/camera`, query, { method: "PUT", body: file });
    }
    const body = JSON.stringify({ lines: marks });
    const options = { method: "PUT", body, headers: { "Content-Type": "application/json" } };
    return requestJson(`photos/${id}/marks`, selectCalibrationSettings(settings), options);
  }

  async #sendWithId(sendRequest) {
    const idPromise = this.open();
    const id = await idPromise;
    try {
      return await sendRequest(id);
    } catch (error) {
      if (error.status !== HTTP_NOT_FOUND) throw error;
      if (this.#idPromise === idPromise) this.id = this.#idPromise = null;
      return sendRequest(await this.open());
    }
  }

  async #upload() {
    const { name } = this;
    const getRemedy = async () => `; run: ${(await requestJson("command", { name })).command}`;
    const body = await readFile(this.file, serverInfo.limits.upload_bytes, getRemedy);
    const description = await requestJson("photos", { name }, { method: "POST", body });
    if (!isEstimate(this.#override)) await this.#sendOverride(description.id, this.#override, this.lastValidSettings);
    return this.#adoptDescription(description);
  }

  /** Takes the photo over from the page before a reload, and fetches the files that it had in memory. */
  async #reclaim() {
    const { id, marks, cameraName, history } = this.#snapshot;
    const description = await requestJson(`photos/${id}`).catch((error) => {
      throw error.status === HTTP_NOT_FOUND ? new Error(`${this.name} is no longer in memory; open it again`) : error;
    });
    const fetchFile = async (resource, name, query) =>
      new File([await (await requestApi(`photos/${id}/${resource}`, query)).arrayBuffer()], name);
    this.file = await fetchFile("source", this.name);
    if (marks) this.#override = { marks };
    if (cameraName) this.#override = { file: await fetchFile("camera", cameraName, { force: this.settings.force }), hints: {} };
    this.#history = history;
    this.#snapshot = null;
    return this.#adoptDescription(description);
  }

  #adoptDescription({ id, width, height, size_bytes: sizeBytes, duration_s: durationS, report }) {
    Object.assign(this, { id, width, height, sizeBytes, durationS });
    this.report ??= report;
    const isDefaultReport = this.report === report && isEstimate(this.#override);
    if (isDefaultReport) this.#reportKey = buildReportKey(DEFAULT_SETTINGS);
    return id;
  }
}
