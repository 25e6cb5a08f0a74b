// The tool that marks points along straight edges, by pointer or by keyboard.
import { serverInfo } from "./api.js";
import { getElement, formatPathData, showError } from "./dom.js";
import { clampToImage, CURSOR_RADIUS_PX, ImageCursor } from "./image-cursor.js";
import { viewer } from "./viewer.js";

const MIN_POINTS = 3; // Any two points are collinear.
const HIT_RADIUS_PX = 10;
const TOO_FEW_POINTS = `A line needs ${MIN_POINTS} points, because any two lie on a straight line.`;

export class LineMarker {
  name = "marks";
  layer = viewer.before;
  #lines = [];
  #pendingPoints = [];
  #cursor = new ImageCursor();
  #draggedPoint = null;

  /** `onChange` is called with the finished lines whenever they change. */
  constructor(onChange) {
    this.onChange = () => onChange(structuredClone(this.#lines));
    // Refocus the viewport, so that keyboard input still works after a button is clicked or disabled.
    const wrapWithRefocus = (action) => () => {
      action();
      getElement("viewport").focus();
    };
    getElement("undo-mark").onclick = wrapWithRefocus(() => this.#undoMark());
    getElement("finish-line").onclick = wrapWithRefocus(() => this.#finishLine());
    getElement("done-marking").onclick = () => this.finish();
    viewer.addEventListener("layout", () => viewer.tool === this && this.#drawMarks());
  }

  start(lines) {
    this.#lines = structuredClone(lines);
    this.#pendingPoints = [];
    this.#cursor.center();
    viewer.setTool(this);
  }

  finish() {
    const pointCount = this.#pendingPoints.length;
    if (pointCount >= MIN_POINTS) this.#finishLine();
    else if (pointCount) showError(new Error(`${TOO_FEW_POINTS} The unfinished line was not used.`));
    viewer.setTool(null);
    getElement("mark").focus();
  }

  /** Restores `lines`, the last ones that the server accepted. */
  revert(lines) {
    this.#lines = structuredClone(lines);
    this.#drawMarks();
  }

  handleClick(pixel) {
    getElement("viewport").classList.remove("keyboard-cursor");
    const isOnPhoto = clampToImage(pixel).every((value, axis) => Math.abs(value - pixel[axis]) < 1);
    if (isOnPhoto && !this.#pendingPoints.includes(this.#draggedPoint)) this.#addPoint(pixel);
  }

  /** Starts dragging the point at source pixel (x, y), and returns whether there is one. */
  startDrag([x, y]) {
    const hitRadius = HIT_RADIUS_PX / viewer.getScale(viewer.before);
    const points = [...this.#pendingPoints, ...this.#lines.flat()];
    this.#draggedPoint = points.find((point) => Math.hypot(point[0] - x, point[1] - y) < hitRadius);
    return Boolean(this.#draggedPoint);
  }

  moveDrag(pixel) {
    Object.assign(this.#draggedPoint, clampToImage(pixel));
    this.#drawMarks();
  }

  endDrag() {
    if (!this.#pendingPoints.includes(this.#draggedPoint)) this.onChange();
  }

  /** Handles a keydown event, and returns whether the key is bound. */
  handleKey(event) {
    if (this.#cursor.handleKey(event)) this.#drawMarks();
    else if (event.key === " ") this.#addPoint(this.#cursor.pixel);
    else if (event.key === "Enter") this.#finishLine();
    else if (event.key === "Backspace" || event.key === "Delete") this.#undoMark();
    else if (event.key === "Escape") this.finish();
    else return false;
    return true;
  }

  #addPoint(pixel) {
    const [point, limit] = [clampToImage(pixel), serverInfo.max_marks];
    if (this.#lines.length >= limit) return showError(new Error(`At most ${limit} lines can be marked.`));
    if (this.#pendingPoints.length >= limit) {
      return showError(new Error(`A line takes at most ${limit} points. Finish it, then start another.`));
    }
    if (!this.#pendingPoints.some((other) => `${other}` === `${point}`)) this.#pendingPoints.push(point);
    this.#drawMarks();
  }

  #finishLine() {
    if (!this.#pendingPoints.length) return;
    if (this.#pendingPoints.length < MIN_POINTS) return showError(new Error(TOO_FEW_POINTS));
    this.#lines.push(this.#pendingPoints.splice(0));
    this.#drawMarks();
    this.onChange();
  }

  #undoMark() {
    if (!this.#pendingPoints.pop() && this.#lines.pop()) this.onChange();
    this.#drawMarks();
  }

  #drawMarks() {
    const allLines = [...this.#lines, this.#pendingPoints];
    const pointsPath = formatPathData(allLines.flat().map((point) => [point, point]));
    const [x, y] = this.#cursor.pixel;
    const cursorRadius = CURSOR_RADIUS_PX / viewer.getScale(viewer.before);
    const paths = {
      outline: formatPathData(allLines),
      done: formatPathData(this.#lines),
      pending: formatPathData([this.#pendingPoints]),
      rings: pointsPath,
      points: pointsPath,
      cursor: `M${x - cursorRadius},${y}h${2 * cursorRadius}M${x},${y - cursorRadius}v${2 * cursorRadius}`,
    };
    for (const [name, data] of Object.entries(paths)) {
      getElement("marks").querySelector(`.${name}`).setAttribute("d", data);
    }
    getElement("finish-line").disabled = this.#pendingPoints.length < MIN_POINTS;
    getElement("undo-mark").disabled = !allLines.flat().length;
    const hint = this.#formatHint();
    if (getElement("marking-hint").textContent !== hint) getElement("marking-hint").textContent = hint;
  }

  #formatHint() {
    const [pointCount, lineCount] = [this.#pendingPoints.length, this.#lines.length];
    if (pointCount >= MIN_POINTS) return "Add points along the same edge, or finish the line (Enter).";
    if (pointCount) return `${MIN_POINTS - pointCount} more on the same edge, as far apart as you can.`;
    if (lineCount) {
      return `${lineCount} ${lineCount > 1 ? "lines" : "line"} marked. Mark another, or drag a point to move it.`;
    }
    return "Click three or more points along a long edge that should be straight. Arrows and Space do it too.";
  }
}
