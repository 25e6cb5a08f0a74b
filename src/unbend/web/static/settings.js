// A photo's settings, by their names in the HTTP API.

export const NO_AIM = Object.freeze({ yaw: null, pitch: null, roll: null });
export const DEFAULT_SETTINGS = Object.freeze({
  strength: 1,
  fov: null,
  frame: "auto",
  projection: "auto",
  protect: null,
  ...NO_AIM,
  level: false,
  upright: false,
  force: false,
  squeeze: null,
  region: null,
  digital_lens: "auto",
  mounting: "auto",
  defringe: true,
  interpolation: "cubic",
  extend: 0,
  fill: true,
  fill_method: "both",
  seed: 0,
  file_type: "",
  stabilize: "0",
  codec: "auto",
  time: 0,
});

export const isAimed = (settings) => Object.keys(NO_AIM).some((name) => settings[name] !== null);
export const isPanoramic = ({ projection }) => ["panorama", "equirectangular"].includes(projection);
export const allowsNatural = (settings) => ["auto", "natural"].includes(settings.projection) && !isAimed(settings);

/** Returns the settings to send. Brush strokes are kept, but not sent, while the view cannot be natural. */
export const buildQuery = (settings) => (allowsNatural(settings) ? settings : { ...settings, protect: null });

/** Returns the changes to `settings` that aim the view by `angles`. A natural view cannot be aimed. */
export function buildAimChanges(settings, angles) {
  return { ...angles, projection: settings.projection === "natural" ? "auto" : settings.projection };
}

/** Returns the yaw, pitch and roll in degrees of a photo's view, which depend on its camera until they are set. */
export function getAim({ settings, report: { camera } }) {
  const isFromHorizon = (settings.level || settings.upright) && !isPanoramic(settings);
  const pitch = settings.pitch ?? (isFromHorizon ? Math.round(camera.pitch_deg ?? 0) : 0);
  return { yaw: settings.yaw ?? 0, pitch, roll: settings.roll ?? 0 };
}
