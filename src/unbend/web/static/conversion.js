// The conversion of a clip, with its progress bar.
import { requestJson } from "./api.js";
import { getElement } from "./dom.js";

const POLL_INTERVAL_MS = 300;

class Conversion {
  photo = null; // The clip that is being converted.
  #controller = new AbortController();

  constructor() {
    getElement("cancel-conversion").onclick = () => this.cancel();
  }

  /** Resolves to the response with the converted `photo`. Rejects with an AbortError if it is cancelled. */
  async run(photo) {
    if (this.photo) throw new Error(`${this.photo.name} is still being converted; wait for it or cancel it`);
    this.photo = photo;
    this.#controller = new AbortController();
    this.#showProgress({ step: null, fraction: 0 });
    getElement("conversion").hidden = false;
    const timer = setInterval(() => this.#pollProgress(photo), POLL_INTERVAL_MS);
    try {
      return await photo.fetchResource("result", photo.query, this.#controller.signal);
    } finally {
      clearInterval(timer);
      this.photo = null;
      getElement("conversion").hidden = true;
    }
  }

  /** The server stops at the next frame once the request is closed. */
  cancel() {
    this.#controller.abort();
  }

  async #pollProgress(photo) {
    // The conversion's own request reports any error.
    const progress = await requestJson(`photos/${photo.id}/progress`).catch(() => null);
    if (progress?.step && photo === this.photo) this.#showProgress(progress);
  }

  #showProgress({ step, fraction }) {
    const status = step ? `${step}, ${Math.floor(100 * fraction)}%` : "starting";
    getElement("conversion-status").textContent = `${this.photo.name}: ${status}`;
    getElement("conversion-progress").value = fraction;
  }
}

export const conversion = new Conversion();
