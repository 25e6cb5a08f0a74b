// The tool that aims the view by dragging the result.
import { clamp, getElement, showMessage } from "./dom.js";
import { renderer } from "./renderer.js";
import { buildAimChanges, getAim, isAimed, isPanoramic, NO_AIM } from "./settings.js";
import { ARROW_DIRECTIONS, viewer } from "./viewer.js";

const [COARSE_STEP_DEG, FINE_STEP_DEG] = [5, 1];

class AimTool {
  name = "aim";
  layer = viewer.after;
  #dragStart = null;

  constructor() {
    getElement("aim").onclick = () => (viewer.tool === this ? this.#finish() : this.#start());
    getElement("done-aiming").onclick = () => this.#finish();
    getElement("reset-aim").onclick = () => {
      renderer.updateSettings(NO_AIM);
      this.#finish();
    };
  }

  // The result's size may change during a drag, so these use the pointer's position on the screen.
  startDrag(_, { clientX, clientY }) {
    const degreesPerPx = renderer.preview.fov_deg / this.layer.container.clientWidth;
    this.#dragStart = { clientX, clientY, degreesPerPx, aim: getAim(renderer.photo) };
    return true;
  }

  moveDrag(_, event) {
    const { clientX, clientY, degreesPerPx, aim } = this.#dragStart;
    this.#turnView(aim, (clientX - event.clientX) * degreesPerPx, (event.clientY - clientY) * degreesPerPx);
  }

  /** Handles a keydown event, and returns whether the key is bound. */
  handleKey(event) {
    const direction = ARROW_DIRECTIONS[event.key];
    const stepDeg = event.shiftKey ? FINE_STEP_DEG : COARSE_STEP_DEG;
    if (direction) this.#turnView(getAim(renderer.photo), direction[0] * stepDeg, -direction[1] * stepDeg);
    else if (event.key === "Escape") this.#finish();
    else return false;
    return true;
  }

  #start() {
    viewer.setTool(this);
    viewer.zoomToFit();
    // An aimed view has its own frame. Switching now avoids a jump at the start of the first drag.
    if (!isAimed(renderer.photo.settings)) this.#turnView(getAim(renderer.photo), 0, 0);
  }

  #finish() {
    viewer.setTool(null);
    getElement("aim").focus();
  }

  #turnView({ yaw, pitch, roll }, rightDeg, upDeg) {
    const { settings } = renderer.photo;
    const [sin, cos] = [Math.sin, Math.cos].map((compute) => compute((roll * Math.PI) / 180));
    const round = (angleDeg) => Math.round(10 * angleDeg) / 10;
    const yawDeg = yaw + rightDeg * cos + upDeg * sin;
    const angles = { yaw: round(yawDeg - 360 * Math.round(yawDeg / 360)) };
    // A panorama with a pitch has a curved horizon, so only its slider sets one.
    if (!isPanoramic(settings)) angles.pitch = round(clamp(pitch + upDeg * cos - rightDeg * sin, -90, 90));
    showMessage("");
    renderer.updateSettings(buildAimChanges(settings, angles));
  }
}

new AimTool();
