"""The job journal records which job wrote which file, so that a rerun can identify its own completed outputs.

A receipt is one line, an output digest and a job digest, in one text file per output directory. The files are in the
user's cache. Without them an existing output is only rejected, so errors in reading or writing the cache are ignored.
"""

import hashlib
import os
from collections.abc import Container, Iterable
from contextlib import suppress
from pathlib import Path

from unbend.batch.identity import JobIdentity
from unbend.batch.legacy_receipts import LEGACY_VERSION

_END_OF_RUN = "end"


class JobJournal:
    """Reads and appends receipts. `dependencies` are the files, other than its input, that each job reads.

    With `overwrite`, only the receipts of an interrupted run count: after a complete run, every job runs again.
    """

    def __init__(self, *, overwrite: bool = False, dependencies: Iterable[Path | None] = ()) -> None:
        self._overwrite = overwrite
        self._dependency_signatures = [get_file_signature(path) for path in dependencies if path]
        self._entries_by_journal: dict[Path, dict[str, str]] = {}
        self._used_journals: set[Path] = set()

    def compute_job_digests(self, identity: JobIdentity, source: Path | None) -> tuple[str, ...]:
        """Return the digests that a receipt of this job may have. The first is the one to write."""
        signatures, source_signature = self._dependency_signatures, source and get_file_signature(source)
        digest = _hash_values(signatures, identity.text, source_signature)
        if identity.legacy_text is None:
            return (digest,)
        legacy_text = f"({(LEGACY_VERSION, signatures)!a}, {identity.legacy_text}, {source_signature!a})"
        return digest, _hash_text(legacy_text)

    def find_job_digest(self, output: Path) -> str | None:
        """Return the digest of the job that wrote `output`, or None if there is none or the file has changed."""
        try:
            output_digest = _compute_output_digest(output)
        except OSError:
            return None
        journal_path = _get_journal_path(output)
        if journal_path not in self._entries_by_journal:
            self._entries_by_journal[journal_path] = self._read_entries(journal_path)
        return self._entries_by_journal[journal_path].get(output_digest)

    def has_receipt(self, job_digests: Container[str | None], output: Path) -> bool:
        """Return whether a job with one of `job_digests` wrote `output`."""
        self._used_journals.add(_get_journal_path(output))
        return self.find_job_digest(output) in job_digests

    def add_receipt(self, job_digest: str, staged_path: Path, output: Path) -> None:
        """Append a receipt. Call this before publishing `staged_path`, so that `output` never exists without one."""
        with suppress(OSError):
            _append_line(_get_journal_path(output), f"{_compute_output_digest(staged_path)} {job_digest}")

    def end_run(self) -> None:
        """Mark the run as complete in each journal file that it used."""
        with suppress(OSError):
            for journal_path in filter(Path.exists, self._used_journals):
                _append_line(journal_path, _END_OF_RUN)

    def _read_entries(self, journal_path: Path) -> dict[str, str]:
        job_digests: dict[str, str] = {}
        with suppress(OSError), journal_path.open(encoding="ascii", errors="replace") as lines:
            for line in lines:
                output_digest, _, job_digest = line.strip().partition(" ")
                if output_digest == _END_OF_RUN and self._overwrite:
                    job_digests.clear()
                job_digests[output_digest] = job_digest
        return job_digests


def _get_journal_path(output: Path) -> Path:
    import platformdirs

    return platformdirs.user_cache_path("unbend") / "receipts" / _hash_values(os.path.realpath(output.parent))


def _append_line(journal_path: Path, line: str) -> None:
    journal_path.parent.mkdir(parents=True, exist_ok=True)
    with journal_path.open("a", encoding="ascii") as file:
        file.write(f"\n{line}")  # The newline comes first, so that a truncated line cannot corrupt the next.


def get_file_signature(path: Path) -> tuple[object, ...]:
    """Return the real path, size, mtime and ctime. The ctime detects an edit that preserves size and mtime."""
    try:
        status = path.stat()
    except OSError:
        return ()  # The job that reads the file reports the error.
    return os.path.realpath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _compute_output_digest(path: Path) -> str:
    """Hash the name, size and mtime, which a move to another directory preserves."""
    status = path.lstat()
    return _hash_values(path.name, status.st_size, status.st_mtime_ns)


def _hash_values(*values: object) -> str:
    return _hash_text(ascii(values))


def _hash_text(text: str) -> str:
    return hashlib.blake2b(text.encode("ascii", "backslashreplace"), digest_size=12).hexdigest()
