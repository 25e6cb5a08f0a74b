"""Staging: an output is written to a hidden directory beside its final path, and renamed when its job completes."""

import hashlib
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from unbend.errors import prefix_errors
from unbend.media.files import commit_file

_ACTIVE_MARKER = ".active"  # The directory's existence is not enough: a cancelled writer may recreate it.


@dataclass(frozen=True)
class StagedOutput:
    output: Path
    path: Path  # Absolute, and with the output's file name, so that its suffix selects the format.

    @classmethod
    def create_for_output(cls, output: Path) -> StagedOutput:
        # A unique directory prevents two runs with the same output from publishing each other's file.
        """Create the staging directory for the final path `output`."""
        path = _get_staging_root(output).absolute() / os.urandom(4).hex() / output.name
        with prefix_errors(output):
            path.parent.mkdir(parents=True)
            path.with_name(_ACTIVE_MARKER).touch()
        return cls(output, path)

    @property
    def is_active(self) -> bool:
        return self.path.with_name(_ACTIVE_MARKER).exists()

    def publish_file(self, *, overwrite: bool) -> None:
        """Move the staged file to `output`, replacing an existing file only if `overwrite`."""
        commit_file(self.path, self.output, overwrite=overwrite)

    def discard_files(self) -> None:
        """Remove the staging directory, which also cancels a job that is writing to it."""
        shutil.rmtree(self.path.parent, ignore_errors=True)
        with suppress(OSError):
            self.path.parent.parent.rmdir()


def remove_stale_staging(output: Path) -> None:
    """Remove the staging directories of `output` that a killed run left."""
    shutil.rmtree(_get_staging_root(output), ignore_errors=True)


def _get_staging_root(output: Path) -> Path:
    """Return a directory named by a hash, because the name of `output` may already have the maximum length."""
    return output.with_name(f".unbend-{hashlib.sha256(os.fsencode(output.name)).hexdigest()[:16]}.partial")
