"""A raw file on the page."""

import cv2
import numpy as np
from raw_kit import save_raw
from web_kit import get_attachment_name, upload_and_get_url


def test_an_uploaded_raw_file_downloads_as_a_16_bit_tiff(client, work_directory):
    url = upload_and_get_url(client, save_raw("a.dng", np.full((64, 96, 3), 0.1)))
    response = client.get(f"{url}/result")
    assert get_attachment_name(response) == "a.unbent.tif"
    pixels = cv2.imdecode(np.frombuffer(response.content, np.uint8), cv2.IMREAD_UNCHANGED)
    assert (pixels.shape, pixels.dtype) == ((64, 96, 3), np.uint16)
