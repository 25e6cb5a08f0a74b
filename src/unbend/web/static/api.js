// The HTTP API client.

export const HTTP_NOT_FOUND = 404;
export const HTTP_UNPROCESSABLE = 422;
export const HTTP_SERVICE_UNAVAILABLE = 503;
const MAX_ATTEMPTS = 5;
// The labels on the page that differ from their field's name.
const FIELD_LABELS = {
  focal_mm: "Focal length",
  force: "Correct anyway",
  fov: "Field of view",
  frame: "Framing",
  lines: "Marked lines",
};
const FIELD_PATTERN = /`([a-z_]+)`/g;

/** Returns `text` from the server, with the page's labels in place of the API's field names. */
export function replaceFieldNames(text) {
  const getLabel = (name) => FIELD_LABELS[name] ?? name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
  // A command follows "run: ", and must not be changed.
  return text.replace(/^.*?(?= run: |$)/s, (prose) => prose
    .replace(FIELD_PATTERN, (_, name) => `“${getLabel(name)}”`)
    .replaceAll(" fov ", " field of view "));
}

/** Resolves to a successful response. An error has the HTTP `status`, and the first `field` that it names. */
export async function requestApi(path, query = {}, options = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value !== null && value !== ""));
  for (let attempt = 1; ; attempt++) {
    const response = await fetch(`api/${path}?${search}`, options).catch((error) => {
      throw error.name === "AbortError" ? error : new Error("unbend does not answer. Is `unbend serve` still running?");
    });
    if (response.ok) return response;
    if (response.status !== HTTP_SERVICE_UNAVAILABLE || attempt === MAX_ATTEMPTS) {
      const { error } = await response.json();
      const field = error.matchAll(FIELD_PATTERN).next().value?.[1];
      throw Object.assign(new Error(replaceFieldNames(error)), { status: response.status, field });
    }
    await new Promise((resolve) => setTimeout(resolve, 1000 * response.headers.get("Retry-After")));
  }
}

export const requestJson = async (...parameters) => (await requestApi(...parameters)).json();

export const serverInfo = await requestJson("about");

/** Reads `file` before a request, to distinguish an oversized or unreadable file from a network error. */
export async function readFile(file, limitBytes, getRemedy = async () => "") {
  if (file.size > limitBytes) {
    const limit = `${limitBytes / 1e6} MB`;
    throw new Error(`${file.name} is too large for the page, whose limit is ${limit}${await getRemedy()}`);
  }
  return file.arrayBuffer().catch(() => {
    throw new Error(`${file.name}: cannot be read; it is a directory, or it has changed since it was chosen`);
  });
}
