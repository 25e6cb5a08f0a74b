// The brush that adds circles to what a natural view keeps in shape.
import { serverInfo } from "./api.js";
import { clamp, getElement, showMessage } from "./dom.js";
import { ImageCursor } from "./image-cursor.js";
import { renderer } from "./renderer.js";
import { allowsNatural, NO_AIM } from "./settings.js";
import { viewer } from "./viewer.js";

const SPACING_RADII = 0.8; // Between the circles of a stroke, whose edge is then within a tenth of a radius.

class Brush {
  name = "brush";
  layer = viewer.before;
  #circles = []; // [x, y, radius] in whole source pixels.
  #undoStates = [];
  #cursor = new ImageCursor();

  constructor() {
    getElement("protect").onclick = () => (viewer.tool === this ? this.#finish() : this.#start());
    getElement("undo-stroke").onclick = () => this.#undoStroke();
    getElement("clear-strokes").onclick = () => {
      this.#undoStates.push(this.#circles);
      this.#circles = [];
      this.endDrag();
    };
    getElement("done-brushing").onclick = () => this.#finish();
    getElement("brush-size").oninput = () => this.#drawCircles();
    // Reset, or a refused stroke, changes the setting.
    renderer.addEventListener("preview", () => viewer.tool === this && !viewer.isDragging && this.#readCircles());
  }

  handleHover(pixel) {
    this.#cursor.pixel = pixel;
    this.#drawCircles();
  }

  handleClick(pixel) {
    this.#addCircle(pixel);
    this.endDrag();
  }

  startDrag(pixel) {
    this.#undoStates.push(this.#circles);
    this.#cursor.pixel = pixel;
    return true;
  }

  moveDrag(pixel) {
    if (this.#circles === this.#undoStates.at(-1)) this.#addCircle(this.#cursor.pixel);
    const spacing = SPACING_RADII * this.#radius;
    const start = this.#circles.at(-1).slice(0, 2);
    const distance = Math.hypot(pixel[0] - start[0], pixel[1] - start[1]);
    for (let offset = spacing; offset <= distance; offset += spacing) {
      this.#addCircle(start.map((value, axis) => value + ((pixel[axis] - value) * offset) / distance));
    }
    this.handleHover(pixel);
  }

  endDrag() {
    this.#drawCircles();
    getElement("viewport").focus();
    const protect = this.#circles.join() || null;
    renderer.updateSettings(allowsNatural(renderer.photo.settings) ? { protect } : { protect, ...this.#naturalView });
  }

  /** Handles a keydown event, and returns whether the key is bound. */
  handleKey(event) {
    if (this.#cursor.handleKey(event)) this.#drawCircles();
    else if (event.key === " ") {
      this.startDrag(this.#cursor.pixel);
      this.handleClick(this.#cursor.pixel);
    } else if (event.key === "Backspace" || event.key === "Delete") this.#undoStroke();
    else if (event.key === "Escape") this.#finish();
    else return false;
    return true;
  }

  get #naturalView() {
    return { projection: "natural", fov: null, ...NO_AIM };
  }

  get #radius() {
    const longSide = Math.max(this.layer.width, this.layer.height);
    return Math.max(1, Math.round((longSide * getElement("brush-size").valueAsNumber) / 100));
  }

  #start() {
    showMessage("");
    viewer.setTool(this);
    this.#undoStates = [];
    this.#cursor.center();
    this.#readCircles();
    getElement("show-protected").checked = true;
    renderer.updateSettings(renderer.preview.projection === "natural" ? {} : this.#naturalView);
  }

  #finish() {
    viewer.setTool(null);
    getElement("protect").focus();
  }

  #readCircles() {
    const values = renderer.photo.settings.protect?.split(",").map(Number) ?? [];
    this.#circles = Array.from({ length: values.length / 3 }, (_, index) => values.slice(3 * index, 3 * index + 3));
    this.#drawCircles();
  }

  #addCircle([x, y]) {
    const { width, height } = this.layer;
    const circle = [Math.round(clamp(x, 0, width - 1)), Math.round(clamp(y, 0, height - 1)), this.#radius];
    if (this.#circles.some((other) => `${other}` === `${circle}`)) return;
    if (this.#circles.length < serverInfo.max_circles) this.#circles = [...this.#circles, circle];
    else {
      const limit = `${serverInfo.max_circles} circles`;
      showMessage(`The brush is limited to ${limit}. Undo some strokes, and use a larger size.`, { isError: true });
    }
  }

  #undoStroke() {
    if (!this.#undoStates.length) return;
    this.#circles = this.#undoStates.pop();
    this.endDrag();
  }

  #drawCircles() {
    const formatCircle = ([x, y, r]) => `M${x - r},${y}a${r},${r} 0 0 0 ${2 * r},0a${r},${r} 0 0 0 ${-2 * r},0Z`;
    getElement("strokes").setAttribute("d", this.#circles.map(formatCircle).join(""));
    getElement("brush-outline").setAttribute("d", formatCircle([...this.#cursor.pixel, this.#radius]));
    getElement("undo-stroke").disabled = !this.#undoStates.length;
    getElement("clear-strokes").disabled = !this.#circles.length;
  }
}

new Brush();
