// The list of added photos, and the selection of the displayed one.
import { HTTP_SERVICE_UNAVAILABLE, serverInfo } from "./api.js";
import { resetCameraPanel } from "./camera.js";
import { conversion } from "./conversion.js";
import { appendError, createElement, getElement, showMessage } from "./dom.js";
import { renderer } from "./renderer.js";
import { viewer } from "./viewer.js";

// Of the server's limits, which other tabs share. Other photos are uploaded again when they are selected.
const SERVER_CAPACITY_FRACTION = 0.75;
const THUMBNAIL_PX = 96;
const tiles = new Map(); // By photo, in the order of the list.
const pendingThumbnails = new Set();
let recentPhotos = []; // The most recently selected first.
let requestedPhoto = null;
let isLoadingThumbnails = false;

export const listPhotos = () => [...tiles.keys()];

/** Appends `photos` to the list, and displays `firstPhoto` or else the first of them that opens. */
export async function addPhotos(photos, firstPhoto = photos[0]) {
  for (const photo of photos) getElement("photo-list").append(tiles.set(photo, createTile(photo)).get(photo));
  recentPhotos.push(...photos);
  showMessage("");
  await showFirstValidPhoto([...new Set([firstPhoto, ...photos])]);
  for (const photo of photos) pendingThumbnails.add(photo);
  await loadThumbnails();
}

function createTile(photo) {
  const selectButton = Object.assign(createElement("button"), { type: "button", className: "select" });
  selectButton.append(createElement("canvas"), createElement("span", photo.name));
  selectButton.onclick = () => {
    showMessage("");
    showPhoto(photo);
  };
  const closeButton = Object.assign(createElement("button", "×"), { type: "button", className: "close" });
  closeButton.ariaLabel = `Close ${photo.name}`;
  closeButton.onclick = () => closePhoto(photo);
  const tile = createElement("div");
  tile.append(selectButton, closeButton);
  return tile;
}

async function closePhoto(photo) {
  const index = listPhotos().indexOf(photo);
  removePhoto(photo);
  if (photo === renderer.photo) {
    viewer.setTool(null);
    renderer.clear();
    showTitle();
  }
  if (photo === requestedPhoto) setRequestedPhoto(null);
  if (!renderer.photo && !requestedPhoto) {
    await showFirstValidPhoto([...listPhotos().slice(index), ...listPhotos().slice(0, index).reverse()]);
  }
  (tiles.get(renderer.photo)?.firstChild ?? getElement("pick")).focus();
}

function removePhoto(photo) {
  if (photo === conversion.photo) conversion.cancel();
  tiles.get(photo)?.remove();
  tiles.delete(photo);
  recentPhotos = recentPhotos.filter((other) => other !== photo);
  photo.close();
}

async function showFirstValidPhoto(photos) {
  for (const photo of photos) {
    if (tiles.has(photo) && (await showPhoto(photo))) break;
  }
}

/** Displays `photo`. Resolves to false if it failed to open and is still the requested photo. */
async function showPhoto(photo) {
  setRequestedPhoto(photo);
  recentPhotos = [photo, ...recentPhotos.filter((other) => other !== photo)];
  closeExcessPhotos();
  let isShown = true;
  try {
    const displayPhoto = await renderer.preparePhoto(photo);
    if (requestedPhoto !== photo) return true;
    viewer.setTool(null);
    displayPhoto();
    resetCameraPanel();
    drawThumbnail(photo, viewer.before.image);
    showTitle();
  } catch (error) {
    reportFailure(photo, error);
    isShown = false;
  }
  if (requestedPhoto !== photo) return true;
  setRequestedPhoto(null);
  return isShown;
}

/** The controls are disabled while `photo` opens, because they still belong to the previous one. */
function setRequestedPhoto(photo) {
  requestedPhoto = photo;
  getElement("opening").textContent = photo ? `Finding the lens of ${photo.name}…` : "";
  for (const element of document.querySelectorAll(".for-current-photo")) element.inert = Boolean(photo);
}

function showTitle() {
  const photo = renderer.photo;
  const duration = photo?.isClip ? ` · ${photo.durationS.toFixed(1)} s` : "";
  getElement("title").textContent = photo ? `${photo.name} · ${photo.width} × ${photo.height}${duration}` : "";
  document.title = photo ? `${photo.name} · unbend` : "unbend";
  for (const [other, tile] of tiles) tile.firstChild.ariaCurrent = other === photo;
  tiles.get(photo)?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

function reportFailure(photo, error) {
  if (!tiles.has(photo)) return;
  appendError(error.message.includes(photo.name) ? error.message : `${photo.name}: ${error.message}`);
  // A photo that was rejected only temporarily stays in the list.
  if (!photo.report && error.status !== HTTP_SERVICE_UNAVAILABLE) removePhoto(photo);
}

/** Opens the remaining photos one at a time. The server decodes formats that browsers do not. */
async function loadThumbnails() {
  if (isLoadingThumbnails) return;
  isLoadingThumbnails = true;
  for (const photo of pendingThumbnails) {
    pendingThumbnails.delete(photo);
    if (!tiles.has(photo) || tiles.get(photo).classList.contains("loaded")) continue;
    try {
      const response = await photo.fetchResource("before", { side: THUMBNAIL_PX });
      drawThumbnail(photo, await createImageBitmap(await response.blob()));
    } catch (error) {
      reportFailure(photo, error);
    }
    closeExcessPhotos();
  }
  isLoadingThumbnails = false;
}

function closeExcessPhotos() {
  const { photos: maxCount, stored_bytes: maxBytes } = serverInfo.limits;
  let totalBytes = 0;
  recentPhotos.filter((photo) => photo.id && photo.sizeBytes).forEach((photo, index) => {
    totalBytes += photo.sizeBytes;
    const isExcess = Math.max((index + 1) / maxCount, totalBytes / maxBytes) > SERVER_CAPACITY_FRACTION;
    if (isExcess && ![renderer.photo, requestedPhoto, conversion.photo].includes(photo)) photo.close();
  });
}

function drawThumbnail(photo, image) {
  const canvas = tiles.get(photo)?.querySelector("canvas");
  if (!canvas) return;
  const scale = THUMBNAIL_PX / Math.max(photo.width, photo.height);
  [canvas.width, canvas.height] = [photo.width, photo.height].map((side) => Math.ceil(side * scale));
  const context = Object.assign(canvas.getContext("2d"), { imageSmoothingQuality: "high" });
  context.drawImage(image, 0, 0, canvas.width, canvas.height);
  tiles.get(photo).classList.add("loaded");
}
