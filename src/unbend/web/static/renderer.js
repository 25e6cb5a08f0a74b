// Synchronises the images with the settings: an immediate preview, then a debounced final render.
import { replaceFieldNames } from "./api.js";
import { showControls } from "./controls.js";
import { getElement, showError } from "./dom.js";
import { buildQuery } from "./settings.js";
import { viewer } from "./viewer.js";

const DEBOUNCE_MS = 250;
// Long sides: one that fills most screens, and the largest that browsers decode readily.
const RENDER_SIDES_PX = [2560, 12000];
// Their overlays take a third of a preview's time, so they are requested only while one is shown.
const OVERLAY_TOGGLES = ["show-horizon", "show-lines", "show-protected"].map(getElement);

/** The body's `data-state` is "empty", "working", "draft", "final" or "failed". Dispatches "preview" after each. */
class Renderer extends EventTarget {
  photo = null;
  preview = null;
  pendingPreview = null; // A promise while the preview and the command are out of date, otherwise null.
  #sourceTime = 0; // Of the frame in the `before` layer.
  #isStale = false;
  #renderController = new AbortController();
  #previewController = new AbortController(); // Aborted to stop a pass over a whole clip.
  #debounceTimer;
  #loadedSidesPx = {}; // The long side of the final image in each layer, by layer name.
  #requestedSidePx = 0;

  constructor() {
    super();
    for (const toggle of OVERLAY_TOGGLES) toggle.onchange = () => this.redraw();
    viewer.addEventListener("layout", () => {
      const hasPreview = ["draft", "final"].includes(document.body.dataset.state);
      if (hasPreview && this.#computeRequiredSidePx() > this.#requestedSidePx) this.#scheduleFinalRender();
    });
  }

  /** Fetches the source image and first preview of `photo`, and returns a function that displays them. */
  async preparePhoto(photo) {
    if (this.photo?.isClip) this.#previewController.abort();
    await photo.open();
    const initialPreview = await this.#fetchPreview(photo);
    return () => {
      this.#renderController.abort();
      this.photo = photo;
      this.#showPreview(initialPreview);
      viewer.zoomToFit();
      this.#scheduleFinalRender();
    };
  }

  /** Returns the page to its state without a photo. */
  clear() {
    this.#previewController.abort();
    this.#cancelFinalRender();
    this.photo = null;
    this.#isStale = false;
    document.body.dataset.state = "empty";
  }

  updateSettings(changes) {
    this.photo.settings = { ...this.photo.settings, ...changes };
    const mayTrack = this.photo.isClip && ("stabilize" in changes || "level" in changes);
    if (mayTrack) this.#previewController.abort();
    this.redraw();
    const { stabilize, level, upright } = this.photo.settings;
    if (mayTrack && (Number(stabilize) || level || upright)) getElement("progress").textContent = "Tracking the camera…";
  }

  /** Requests a new preview. One request runs at a time, and changes made meanwhile are coalesced. */
  redraw() {
    this.#isStale = true;
    this.#cancelFinalRender();
    document.body.dataset.state = "working";
    showControls(this.photo, this.preview);
    this.pendingPreview ??= this.#refreshPreview();
  }

  async #refreshPreview() {
    while (this.#isStale) {
      this.#isStale = false;
      const photo = this.photo;
      try {
        this.#previewController = new AbortController();
        const fetchedPreview = await this.#fetchPreview(photo, this.#previewController.signal);
        if (photo === this.photo) this.#showPreview(fetchedPreview);
      } catch (error) {
        if (photo === this.photo && !this.#isStale) this.#showFailure(error);
      }
    }
    this.pendingPreview = null;
    if (document.body.dataset.state === "draft") this.#scheduleFinalRender();
  }

  async #fetchPreview(photo, signal) {
    await photo.waitForCameraChanges();
    const settings = photo.settings;
    const overlays = OVERLAY_TOGGLES.some((toggle) => toggle.checked);
    const response = await photo.fetchResource("preview", { ...buildQuery(settings), overlays }, signal);
    const preview = await response.json();
    photo.lastValidSettings = settings;
    if (settings === photo.settings) await photo.refreshReport();
    const { time } = settings;
    const fetchSource = async () =>
      viewer.before.decodeImage(await (await photo.fetchResource("before", { time })).blob());
    const needsSource = photo !== this.photo || time !== this.#sourceTime;
    const [image, sourceImage] = await Promise.all([
      viewer.after.decodeImage(preview.picture),
      needsSource ? fetchSource() : null,
    ]);
    return { preview, image, sourceImage, time };
  }

  #showPreview({ preview, image, sourceImage, time }) {
    this.preview = preview;
    if (sourceImage) {
      this.#sourceTime = time;
      this.#loadedSidesPx.before = 0;
      viewer.before.showImage(sourceImage);
      viewer.before.resize(this.photo.width, this.photo.height);
    }
    this.#loadedSidesPx.after = 0;
    viewer.after.showImage(image);
    viewer.after.resize(preview.width, preview.height);
    viewer.after.drawOverlay(preview.overlay, preview.protection?.output, preview.border);
    viewer.before.drawOverlay(this.photo.report.overlay, preview.protection?.source);
    getElement("protected-chip").hidden = preview.projection !== "natural";
    if (!this.#isStale) document.body.dataset.state = "draft";
    viewer.updateLayout();
    showControls(this.photo, preview);
    this.dispatchEvent(new Event("preview"));
    getElement("straightness").textContent = preview.straightness;
    getElement("summary").textContent = replaceFieldNames(preview.summary);
    getElement("command").textContent = preview.command;
    getElement("command-camera").textContent = preview.camera_file;
    getElement("needs-camera").hidden = !preview.camera_file;
    getElement("needs-source").hidden = !this.photo.isPasted;
  }

  /** Shows `error` and reverts the settings, so that the image, controls, command and download agree. */
  #showFailure(error) {
    showError(error);
    getElement("progress").textContent = "";
    document.body.dataset.state = "failed";
    if (this.photo.settings !== this.photo.lastValidSettings) {
      this.photo.settings = this.photo.lastValidSettings;
      this.#isStale = true;
    }
    showControls(this.photo, this.preview);
  }

  #computeRequiredSidePx() {
    const layers = [viewer.before, viewer.after];
    const layerSidesPx = layers.map((layer) => Math.max(layer.width, layer.height) * viewer.getScale(layer));
    const displayedSidePx = Math.max(...layerSidesPx);
    const fitsSmallestSide = layers.every((layer) => Math.max(layer.width, layer.height) <= RENDER_SIDES_PX[0]);
    return RENDER_SIDES_PX[fitsSmallestSide || displayedSidePx * devicePixelRatio <= RENDER_SIDES_PX[0] ? 0 : 1];
  }

  #cancelFinalRender() {
    clearTimeout(this.#debounceTimer);
    this.#renderController.abort();
    this.#requestedSidePx = Infinity;
    getElement("progress").textContent = "";
  }

  #scheduleFinalRender() {
    this.#cancelFinalRender();
    this.#renderController = new AbortController();
    const side = (this.#requestedSidePx = this.#computeRequiredSidePx());
    this.#debounceTimer = setTimeout(() => this.#loadFinalRender(side, this.#renderController.signal), DEBOUNCE_MS);
  }

  async #loadFinalRender(side, signal) {
    const photo = this.photo;
    const isFilling = !this.#loadedSidesPx.after && this.preview.border_kind === "generated" && this.preview.border.length;
    getElement("progress").textContent = isFilling ? "Painting the border…" : "Loading detail…";
    try {
      for (const [name, query] of [["after", photo.query], ["before", { time: photo.settings.time }]]) {
        if (this.#loadedSidesPx[name] >= side) continue;
        const response = await photo.fetchResource(name, { ...query, side }, signal);
        const image = await viewer[name].decodeImage(await response.blob());
        if (signal.aborted) return URL.revokeObjectURL(image.src);
        viewer[name].showImage(image);
        this.#loadedSidesPx[name] = side;
      }
      document.body.dataset.state = "final";
    } catch (error) {
      if (signal.aborted) return;
      showError(error);
      document.body.dataset.state = "failed";
    }
    getElement("progress").textContent = "";
  }
}

export const renderer = new Renderer();
