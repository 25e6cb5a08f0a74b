// A position on the source image that the arrow keys move.
import { clamp, getElement } from "./dom.js";
import { ARROW_DIRECTIONS, viewer } from "./viewer.js";

export const CURSOR_RADIUS_PX = 14;
const [COARSE_STEP_PX, FINE_STEP_PX] = [12, 1];

/** Returns the nearest point of the source image, to a tenth of a pixel. */
export function clampToImage([x, y]) {
  const { width, height } = viewer.before;
  return [clamp(x, 0, width - 1), clamp(y, 0, height - 1)].map((value) => Math.round(10 * value) / 10);
}

export class ImageCursor {
  pixel = [0, 0];

  center() {
    this.pixel = [viewer.before.width / 2, viewer.before.height / 2];
  }

  /** Moves the cursor if the keydown `event` is of an arrow, and returns whether it is. */
  handleKey(event) {
    const direction = ARROW_DIRECTIONS[event.key];
    if (!direction) return false;
    const scale = viewer.getScale(viewer.before);
    const step = (event.shiftKey ? FINE_STEP_PX : COARSE_STEP_PX) / scale;
    this.pixel = clampToImage(this.pixel.map((value, axis) => value + direction[axis] * step));
    getElement("viewport").classList.add("keyboard-cursor");
    // Pan a zoomed image to keep the cursor visible.
    const { left, top, right, bottom } = getElement("viewport").getBoundingClientRect();
    const topLeft = viewer.before.getPixelAt(left + CURSOR_RADIUS_PX, top + CURSOR_RADIUS_PX);
    const bottomRight = viewer.before.getPixelAt(right - CURSOR_RADIUS_PX, bottom - CURSOR_RADIUS_PX);
    viewer.panBy(...this.pixel.map((value, axis) => (clamp(value, topLeft[axis], bottomRight[axis]) - value) * scale));
    return true;
  }
}
