"""Print the package's log messages, such as kernel compilation notices, to standard error."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from unbend.cli.console import print_error


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        with tqdm.external_write_mode(sys.stderr):  # Clears the progress bar, then redraws it.
            print_error(record.getMessage())


@contextmanager
def log_to_stderr() -> Iterator[None]:
    """Print the `unbend` logger's records of level INFO and above while the context is active."""
    logger, handler = logging.getLogger("unbend"), _StderrHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
