// Restores the photos and settings after a reload. The server keeps the files; the browser stores only their ids.
import { conversion } from "./conversion.js";
import { addPhotos, listPhotos } from "./photo-list.js";
import { Photo } from "./photo.js";
import { renderer } from "./renderer.js";

const STORAGE_KEY = "session";

export function restoreSession() {
  const { snapshots = [], currentId } = JSON.parse(sessionStorage.getItem(STORAGE_KEY)) ?? {};
  sessionStorage.removeItem(STORAGE_KEY); // A duplicated tab must not share these photos.
  const photos = snapshots.map(Photo.fromSnapshot);
  if (photos.length) addPhotos(photos, photos.find((photo) => photo.id === currentId));
}

addEventListener("pagehide", () => {
  const snapshots = listPhotos().filter((photo) => photo.id).map((photo) => photo.toSnapshot());
  const currentId = renderer.photo?.id;
  for (const photo of listPhotos()) photo.close({ delay: true });
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify({ snapshots, currentId }));
});
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
// The browser asks first if a reload would lose a conversion, or a photo that is not on the server.
addEventListener("beforeunload", (event) => {
  if (conversion.photo || listPhotos().some((photo) => !photo.id)) event.preventDefault();
});
