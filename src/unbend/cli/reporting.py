"""The lines that `fix` prints for its outputs, as text or JSON, and the hint to use `--shared`."""

import json
from dataclasses import dataclass, field, replace

from unbend.batch.reports import count_photos_of_one_camera
from unbend.batch.runner import Outcome
from unbend.camera import Camera
from unbend.cli.batch import format_output_lines
from unbend.cli.console import print_error
from unbend.media.clips import is_clip


@dataclass
class FixReporter:
    """Formats each outcome of `fix`. If `suggests_shared`, it also keeps the photos' cameras for `print_hint`."""

    prints_json: bool
    suggests_shared: bool = False
    _cameras: list[Camera] = field(default_factory=list, init=False)

    def format_outcome(self, outcome: Outcome) -> list[str]:
        reports = outcome.result if isinstance(outcome.result, tuple) else (outcome.result,)
        report = reports[0]
        if self.suggests_shared and report and isinstance(report.camera, Camera) and not is_clip(outcome.item.path):
            self._cameras.append(report.camera)
        paths = outcome.outputs[:: len(outcome.outputs) // len(reports)]  # A mask may follow each view.
        return [
            line
            for report, path in zip(reports, paths, strict=True)
            for line in self._format_output(replace(outcome, result=report, outputs=(path,)))
        ]

    def _format_output(self, outcome: Outcome) -> list[str]:
        report = outcome.result
        if not self.prints_json:
            return format_output_lines(outcome)
        return [json.dumps(report.to_json(outcome.item.name, outcome.outputs[0], was_skipped=outcome.was_skipped))]

    def print_hint(self) -> None:
        if count := count_photos_of_one_camera(self._cameras):
            print_error(
                f"{count} photos appear to come from one camera; --shared fits one lens to them all, "
                "which is more accurate and gives them the same view"
            )
