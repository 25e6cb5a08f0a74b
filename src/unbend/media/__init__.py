"""Reading and writing of photos, with their metadata."""

from unbend.media.photo import Photo
from unbend.media.reading import read_header, read_photo
from unbend.media.writing import write_photo

__all__ = ["Photo", "read_header", "read_photo", "write_photo"]
