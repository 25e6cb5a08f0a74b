import io
import json
from pathlib import Path

import numpy as np
import pytest
from label_kit import measure_box, read_output_coco
from photo_kit import load_pixels, save_image
from video.helpers import decode_clip, write_clip

import unbend
from unbend.media.clips.clip import read_clip

pytestmark = pytest.mark.usefixtures("work_directory")


def test_a_box_in_the_overlap_is_clipped_to_its_lens_as_its_mask_is(dual):
    mask = np.zeros(dual.frame.shape[:2], np.uint8)
    mask[175:210, 330:380] = 1
    save_image("a.png", dual.frame), save_image("masks/a.png", mask)
    annotations = [{"image_id": 1, "bbox": measure_box(mask)}]
    Path("coco.json").write_text(json.dumps({"images": [{"id": 1, "file_name": "a.png"}], "annotations": annotations}))
    unbend.fix_dataset("a.png", "out", labels="coco.json", masks="masks", camera=dual.camera)
    expected = measure_box(load_pixels("out/masks/a.png") == 1)
    assert read_output_coco()["annotations"][0]["bbox"] == pytest.approx(expected, abs=1.5)


@pytest.mark.parametrize("is_live", [False, True])
def test_a_stitched_output_stream_has_spherical_metadata_unless_its_source_is_a_stream(dual, is_live):
    path, output = write_clip("a.mkv", [dual.frame] * 2), io.BytesIO()
    result = unbend.fix_clip(io.BytesIO(path.read_bytes()) if is_live else path, output, camera=dual.camera)
    Path("b.mkv").write_bytes(output.getvalue())
    assert len(decode_clip("b.mkv").frames) == 2 and result.camera_notes == ()
    assert ("SPHERICAL" in read_clip(Path("b.mkv")).side_data) != is_live
    assert ("no spherical metadata in this stream" in result.notes) == is_live
