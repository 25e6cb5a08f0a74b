// The before and after viewer: the divider, zoom and pan.
import { getElement, clamp, formatPathData } from "./dom.js";

const MARGIN_PX = 20;
const MAX_MAGNIFICATION = 8; // Device pixels per image pixel.
const ZOOM_STEP = Math.SQRT2;
const CLICK_TOLERANCE_PX = 5;
export const ARROW_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** One image and its overlay. Coordinates are full-size image pixels, whatever the displayed resolution. */
class Layer {
  width = 1;
  height = 1;

  constructor(pane) {
    this.container = pane.querySelector(".layer");
    this.svg = pane.querySelector("svg");
  }

  get image() {
    return this.container.querySelector("img");
  }

  /** Decodes `source`, a Blob or URL, into an image that `showImage` can display without flicker. */
  async decodeImage(source) {
    const image = this.image.cloneNode();
    image.src = source instanceof Blob ? URL.createObjectURL(source) : source;
    await image.decode();
    return image;
  }

  showImage(image) {
    URL.revokeObjectURL(this.image.src);
    this.image.replaceWith(image);
  }

  resize(width, height) {
    Object.assign(this, { width, height });
    this.svg.setAttribute("viewBox", `-0.5 -0.5 ${width} ${height}`);
  }

  drawOverlay(overlay, protection, border = []) {
    const paths = Object.entries(overlay).map(([kind, polylines]) => {
      const path = document.createElementNS(this.svg.namespaceURI, "path");
      path.setAttribute("class", kind);
      path.setAttribute("d", formatPathData(polylines));
      return path;
    });
    this.svg.querySelector(".overlay").replaceChildren(...paths);
    this.svg.querySelector(".protected-areas").setAttribute("d", formatPathData(protection?.areas ?? [], "Z"));
    this.svg.querySelector(".protected-lines").setAttribute("d", formatPathData(protection?.lines ?? []));
    this.svg.querySelector(".border")?.setAttribute("d", formatPathData(border, "Z"));
  }

  /** Returns the image pixel at client coordinates (x, y). */
  getPixelAt(x, y) {
    const box = this.container.getBoundingClientRect();
    return [((x - box.left) / box.width) * this.width - 0.5, ((y - box.top) / box.height) * this.height - 0.5];
  }
}

/** Dispatches "layout" when the zoom or pan changes. While `tool` is set, only its `layer` is shown. */
class Viewer extends EventTarget {
  before = new Layer(getElement("before"));
  after = new Layer(getElement("after"));
  tool = null;
  #viewport = getElement("viewport");
  #zoom = 1;
  #pan = [0, 0];
  #pointers = new Map();
  #drag = null;

  constructor() {
    super();
    new ResizeObserver(() => this.updateLayout()).observe(this.#viewport);
    this.#viewport.onpointerdown = (event) => this.#handlePointerDown(event);
    this.#viewport.onpointermove = (event) => this.#handlePointerMove(event);
    this.#viewport.onpointerup = this.#viewport.onpointercancel = (event) => this.#handlePointerUp(event);
    this.#viewport.ondblclick = (event) => {
      // A small image is already magnified above 100% when it fits the viewport.
      const factor = this.#magnification < 1 ? 1 / this.#magnification : 2;
      if (!this.tool) this.#toggleZoom(factor, this.#getOffsetFromCentre(event));
    };
    this.#viewport.onkeydown = (event) => this.#handleKey(event);
    this.#viewport.onwheel = (event) => {
      event.preventDefault();
      this.#zoomBy(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)), this.#getOffsetFromCentre(event));
    };
    getElement("zoom").onclick = () => this.#toggleZoom(1 / this.#magnification);
    getElement("zoom-in").onclick = () => this.#zoomBy(ZOOM_STEP);
    getElement("zoom-out").onclick = () => this.#zoomBy(1 / ZOOM_STEP);
  }

  get isDragging() {
    return this.#pointers.size > 0;
  }

  /** Makes `tool` the receiver of drags, clicks and keys. Null returns to the comparison. */
  setTool(tool) {
    this.tool = tool;
    if (tool) document.body.dataset.tool = tool.name;
    else delete document.body.dataset.tool;
    for (const button of document.querySelectorAll("[data-starts-tool]")) {
      button.ariaPressed = button.dataset.startsTool === tool?.name;
    }
    this.updateLayout();
    if (tool) this.#viewport.focus();
  }

  /** Returns the CSS pixels per image pixel of `layer`. */
  getScale(layer) {
    const { clientWidth: width, clientHeight: height } = this.#viewport;
    const margin = Math.min(width, 1.5 * height) > 600 ? 2 * MARGIN_PX : 0;
    return this.#zoom * Math.min((width - margin) / layer.width, (height - margin) / layer.height);
  }

  zoomToFit() {
    this.#zoom = 1;
    this.updateLayout();
  }

  panBy(x, y) {
    this.#pan = [this.#pan[0] + x, this.#pan[1] + y];
    this.updateLayout();
  }

  updateLayout() {
    const viewportSize = [this.#viewport.clientWidth, this.#viewport.clientHeight];
    if (!viewportSize[0] || !viewportSize[1]) return;
    const layers = [this.before, this.after];
    const sizes = layers.map((layer) => [layer.width, layer.height].map((side) => side * this.getScale(layer)));
    this.#pan = this.#pan.map((pan, axis) => {
      const maxPan = Math.max(0, ...sizes.map((size) => (size[axis] - viewportSize[axis]) / 2));
      return clamp(pan, -maxPan, maxPan);
    });
    layers.forEach((layer, index) => {
      const [left, top] = sizes[index].map((side, axis) => `${(viewportSize[axis] - side) / 2 + this.#pan[axis]}px`);
      const [width, height] = sizes[index].map((side) => `${side}px`);
      Object.assign(layer.container.style, { left, top, width, height });
    });
    this.#viewport.classList.toggle("zoomed", this.#zoom > 1);
    getElement("zoom").textContent = this.#zoom === 1 ? "Fit" : `${Math.round(100 * this.#magnification)}%`;
    this.dispatchEvent(new Event("layout"));
  }

  get #magnification() {
    return this.getScale(this.tool?.layer ?? this.after) * devicePixelRatio;
  }

  /** Zooms by `factor` about `anchor`, in CSS pixels from the viewport's centre. */
  #zoomBy(factor, anchor = [0, 0]) {
    const maxZoom = Math.max(2, (this.#zoom * MAX_MAGNIFICATION) / this.#magnification);
    const minZoom = Math.min(1, this.#zoom / this.#magnification); // A small image can be shown at 100%.
    const zoom = clamp(this.#zoom * factor, minZoom, maxZoom);
    this.#pan = this.#pan.map((pan, axis) => anchor[axis] + ((pan - anchor[axis]) * zoom) / this.#zoom);
    this.#zoom = Math.abs(zoom - 1) < 0.001 ? 1 : zoom;
    this.updateLayout();
  }

  #toggleZoom(factor, anchor) {
    if (this.#zoom === 1) this.#zoomBy(factor, anchor);
    else this.zoomToFit();
  }

  #setDividerPosition(percent) {
    const value = clamp(percent, 0, 100);
    this.#viewport.style.setProperty("--split", `${value}%`);
    getElement("divider").setAttribute("aria-valuenow", Math.round(value));
  }

  #getOffsetFromCentre({ clientX, clientY }) {
    const box = this.#viewport.getBoundingClientRect();
    return [clientX - box.left - box.width / 2, clientY - box.top - box.height / 2];
  }

  #getToolPixel({ clientX, clientY }) {
    return this.tool.layer.getPixelAt(clientX, clientY);
  }

  #handlePointerDown(event) {
    if (event.button) return;
    this.#viewport.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, this.#getOffsetFromCentre(event));
    let kind = "pan";
    if (this.#pointers.size > 1) kind = "pinch";
    else if (this.tool?.startDrag(this.#getToolPixel(event), event)) kind = "tool";
    else if (!this.tool && (this.#zoom <= 1 || getElement("divider").contains(event.target))) kind = "split";
    this.#drag = { kind, start: this.#getOffsetFromCentre(event), isClick: kind !== "pinch" };
  }

  #handlePointerMove(event) {
    const from = this.#pointers.get(event.pointerId);
    if (!from) return this.tool?.handleHover?.(this.#getToolPixel(event));
    const to = this.#getOffsetFromCentre(event);
    const computeDistance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
    const drag = this.#drag;
    drag.isClick &&= computeDistance(to, drag.start) < CLICK_TOLERANCE_PX;
    if (drag.isClick) return;
    const pinchAnchor = [...this.#pointers.values()].find((point) => point !== from);
    this.#pointers.set(event.pointerId, to);
    if (pinchAnchor) {
      this.#zoomBy(computeDistance(to, pinchAnchor) / Math.max(1, computeDistance(from, pinchAnchor)), pinchAnchor);
    } else if (drag.kind === "split") this.#setDividerPosition(50 + (100 * to[0]) / this.#viewport.clientWidth);
    else if (drag.kind === "tool") this.tool?.moveDrag(this.#getToolPixel(event), event);
    else this.panBy(to[0] - from[0], to[1] - from[1]);
  }

  #handlePointerUp(event) {
    if (!this.#pointers.delete(event.pointerId)) return;
    const { kind, isClick } = this.#drag;
    if (kind === "tool" && !isClick) this.tool?.endDrag?.();
    else if (isClick && event.type === "pointerup") {
      this.tool?.handleClick?.(this.#getToolPixel(event));
    }
  }

  #handleKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const direction = ARROW_DIRECTIONS[event.key];
    const dividerPercent = Number(getElement("divider").getAttribute("aria-valuenow"));
    const isOnDivider = event.target === getElement("divider");
    if (this.tool?.handleKey(event)) return event.preventDefault();
    if (isOnDivider && ["Home", "End"].includes(event.key)) this.#setDividerPosition(event.key === "Home" ? 0 : 100);
    else if (direction && (isOnDivider || this.#zoom <= 1)) {
      this.#setDividerPosition(dividerPercent + 5 * (direction[0] - direction[1]));
    } else if (direction) this.panBy(-60 * direction[0], -60 * direction[1]);
    else if (event.key === "+" || event.key === "=") this.#zoomBy(ZOOM_STEP);
    else if (event.key === "-") this.#zoomBy(1 / ZOOM_STEP);
    else if (event.key === "0") this.zoomToFit();
    else if (event.key === "1") this.#zoomBy(1 / this.#magnification);
    else return;
    event.preventDefault();
  }
}

export const viewer = new Viewer();
