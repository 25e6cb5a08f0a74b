import gc
import shutil
import socket
import subprocess
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from photo_kit import make_texture, save_image
from web_kit import decode_pixels, get_attachment_name, upload_and_get_url, upload_photo

from unbend import pipeline
from unbend.web.limits import Limits, RequestRejectedError
from unbend.web.store import PhotoStore

TIMEOUT_S = 300


@pytest.fixture
def calibration_blocker(monkeypatch):
    """Block each calibration until `released` is set. The semaphore `started` counts the calibrations begun."""
    calibration_blocker = SimpleNamespace(released=threading.Event(), started=threading.Semaphore(0))
    resolve_camera = pipeline.resolve_camera

    def resolve_after_release(*arguments):
        calibration_blocker.started.release()
        calibration_blocker.released.wait(TIMEOUT_S)
        return resolve_camera(*arguments)

    monkeypatch.setattr(pipeline, "resolve_camera", resolve_after_release)
    yield calibration_blocker
    calibration_blocker.released.set()


def start_request(client, request_head):
    """Send `request_head`, without a body, to the test's own server and return the open connection."""
    connection = socket.create_connection((client.base_url.host, client.base_url.port), TIMEOUT_S)
    connection.sendall(f"{request_head}\r\nHost: localhost\r\n\r\n".encode())
    return connection


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "example.test"},
        {"host": "localhost.example.test"},
        {"host": "example.test", "origin": "http://example.test"},
        {"origin": "http://example.test"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
    ],
    ids=str,
)
def test_middleware_rejects_foreign_host_or_origin(client, headers):
    for response in client.get("/", headers=headers), client.post("/api/photos", headers=headers, content=b"x"):
        assert response.status_code == 403 and "foreign" in response.json()["error"]


@pytest.mark.parametrize("host", ["localhost:9000", "[::1]:8421", "LOCALHOST"])
def test_middleware_accepts_any_loopback_name_and_port(client, host):
    response = client.get("/", headers={"host": host, "origin": f"http://{host.lower()}"})
    assert response.status_code == 200 and response.headers["cache-control"] == "no-store"
    assert "default-src 'self'" in response.headers["content-security-policy"]


def test_routes_never_open_name_as_path(client, known_camera):
    photo_url = upload_and_get_url(client, save_image("a.png"))
    assert client.post("/api/photos", params={"name": "a.png"}).json() == {"error": "a.png: the file is empty"}
    assert "without a directory" in upload_photo(client, "a.png", name=str(Path("a.png").absolute())).json()["error"]
    for name in ("camera.json", "lensfun:GoPro"):
        response = client.put(f"{photo_url}/camera", params={"name": name}, content=b"{}")
        assert "holds no camera" in response.json()["error"]
    assert client.get("/%2e%2e/app.py").status_code == 404


@pytest.mark.parametrize(
    "name",
    ["-n it's $(touch x) `y` *.png", 'a"\r\nX-Extra: 1.png', "<b>写真 ü.png", "tab\t\x1b[0m\\'!7.png"],
    ids=ascii,
)
def test_file_name_is_escaped_in_headers_and_command(client, work_directory, name):
    photo_url = upload_and_get_url(client, save_image("a.png"), name)
    download = client.get(f"{photo_url}/result", params={"strength": 0})
    assert get_attachment_name(download) == name.replace(".png", ".unbent.png") and "x-extra" not in download.headers

    command_line = client.get(f"{photo_url}/preview").json()["command"]
    assert command_line.isprintable()
    if not (bash := shutil.which("bash")):
        pytest.skip("needs bash to read the command")
    script = f"unbend() {{ printf '%s\\0' \"$@\"; }}; {command_line}".encode()
    subcommand, argument, _ = subprocess.run([bash], input=script, capture_output=True, check=True).stdout.split(b"\0")
    assert subcommand == b"fix" and Path(argument.decode()) == Path(name) and not argument.startswith(b"-")


@pytest.mark.parametrize(
    ("limit", "expected_message"),
    [({"upload_bytes": 1000}, "0.001 MB"), ({"photo_pixels": 5000}, "96x64"), ({"stored_bytes": 1000}, "once decoded")],
    ids=str,
)
def test_add_photo_over_limit_returns_413_with_limit(start_server, work_directory, limit, expected_message):
    client = start_server(**limit)
    response = upload_photo(client, save_image("a.png"))
    assert response.status_code == 413 and expected_message in response.json()["error"]
    assert limit.items() <= client.get("/api/about").json()["limits"].items()


def test_routes_reject_extension_over_pixel_limit(start_server, work_directory):
    client = start_server(photo_pixels=10_000)
    photo_url = upload_and_get_url(client, save_image("a.png"))
    assert client.get(f"{photo_url}/preview", params={"extend": 10}).status_code == 200
    for route in "preview", "after", "result", "mask", "camera":
        response = client.get(f"{photo_url}/{route}", params={"extend": 25})
        assert response.status_code == 413 and "the extended photo is too large" in response.json()["error"]


def test_middleware_checks_content_length_before_reading_body(client):
    for route, length in ("POST /api/photos", 10**9), ("PUT /api/photos/a/marks", 10**7):
        with start_request(client, f"{route} HTTP/1.1\r\nContent-Length: {length}") as connection:
            assert b" 413 " in connection.recv(100)
    assert client.post("/api/photos", content=iter([b"no stated length"])).status_code == 411


def test_stalled_upload_times_out_and_releases_queue_slot(start_server, work_directory):
    client = start_server(jobs=1, idle_seconds=1)
    with start_request(client, "POST /api/photos HTTP/1.1\r\nContent-Length: 100") as connection:
        assert b" 408 " in connection.recv(100)
    assert upload_photo(client, save_image("a.png")).status_code == 201


def test_concurrent_uploads_return_own_result_or_503_in_bounded_memory(
    start_server, work_directory, calibration_blocker
):
    client, padding = start_server(jobs=3), bytes(4_000_000)  # Decoders ignore data after a PNG's end.
    images = [make_texture(seed=seed) for seed in range(20)]
    files = [save_image(f"{index}.png", image).read_bytes() + padding for index, image in enumerate(images)]

    def post_file(file):
        chunks = (file[offset : offset + 65_536] for offset in range(0, len(file), 65_536))
        return client.post("/api/photos", content=chunks, headers={"content-length": str(len(file))})

    tracemalloc.start()
    with ThreadPoolExecutor(20) as pool:
        futures = [pool.submit(post_file, file) for file in files]
        completed = as_completed(futures)
        rejected = [next(completed).result() for _ in range(17)]
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        calibration_blocker.released.set()
    assert peak_bytes < 10 * len(padding)
    assert all(response.status_code == 503 and response.json()["error"].startswith("busy") for response in rejected)
    assert all(response.headers["retry-after"] for response in rejected)
    for image, response in zip(images, (future.result() for future in futures), strict=True):
        if response not in rejected:
            result = client.get(f"/api/photos/{response.json()['id']}/result", params={"strength": 0})
            assert np.array_equal(decode_pixels(result), image)
    assert post_file(files[0]).status_code == 201


def test_rejected_uploads_are_freed_without_garbage_collection(client):
    invalid_data = bytes(4_000_000)
    gc.disable()
    tracemalloc.start()
    try:
        statuses = {client.post("/api/photos", content=invalid_data).status_code for _ in range(6)}
        retained_bytes = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert statuses == {422} and retained_bytes < 3 * len(invalid_data)


def test_work_queue_cancels_jobs_of_disconnected_clients(client, work_directory, calibration_blocker, monkeypatch):
    calibration_blocker.released.set()
    photo_url, rendered_strengths, render_photo = (
        upload_and_get_url(client, save_image("a.png")),
        [],
        pipeline.render_photo,
    )
    monkeypatch.setattr(
        pipeline,
        "render_photo",
        lambda *args, **kwargs: rendered_strengths.append(args[2].strength) or render_photo(*args, **kwargs),
    )
    calibration_blocker.released.clear()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(upload_photo, client, "a.png")
        for _ in range(2):  # One calibration per upload.
            assert calibration_blocker.started.acquire(timeout=TIMEOUT_S)
        # More requests than the queue has slots, so each must also release its slot.
        for _ in range(2 * Limits.jobs):
            with start_request(client, f"GET {photo_url}/result?strength=0.5 HTTP/1.1"):
                client.get(f"{photo_url}/preview").raise_for_status()  # The full-size queue does not block previews.
        client.get(f"{photo_url}/preview").raise_for_status()
        calibration_blocker.released.set()
    client.get(f"{photo_url}/result", params={"strength": 0}).raise_for_status()
    assert rendered_strengths == [0]


@pytest.mark.parametrize("limit", [{"photos": 2}, {"stored_bytes": 250}], ids=str)
def test_photo_store_evicts_only_idle_photos(limit):
    now, fake_upload = [0], SimpleNamespace(size_bytes=100)
    store = PhotoStore(Limits(**limit), lambda: now[0])
    first, second = store.add(fake_upload), store.add(fake_upload)
    with pytest.raises(RequestRejectedError, match="busy"):
        store.add(fake_upload)
    now[0] += Limits.idle_seconds
    store.get(first.id)
    third = store.add(fake_upload)
    assert [store.get(entry.id) for entry in (first, third)] == [first, third]
    with pytest.raises(RequestRejectedError, match="upload it again"):
        store.get(second.id)
