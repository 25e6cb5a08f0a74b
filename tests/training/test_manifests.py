"""A manifest that is not understood must not be ignored: one location would be on both sides of the split."""

import pytest
from photo_kit import save_image

from unbend import UnbendError
from unbend.training.data.sources import find_sources


def find_sources_with_manifest(directory, manifest):
    save_image(directory / "a.png")
    (directory / "manifest.csv").write_text(manifest)
    return find_sources(directory).items


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        ("My trip\nfile,location\na.png,Rome", "first line"),
        ("sep=;\nfile;location\na.png;Rome", "first line"),
        ("name,location\na.png,Rome", "first line"),
        ("file,location\ntrip/a.png,Rome", "none of its files"),
    ],
)
def test_find_sources_rejects_manifest_without_images(work_directory, manifest, cause):
    with pytest.raises(UnbendError, match=rf"manifest\.csv: .*{cause}"):
        find_sources_with_manifest(work_directory, manifest)


def test_find_sources_reads_level_case_insensitively(work_directory):
    assert not find_sources_with_manifest(work_directory, "file,level\na.png,Unverified")[0].is_level
