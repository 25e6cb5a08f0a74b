"""The report of a stabilisation."""

from dataclasses import dataclass

from unbend.media.clips.damage import format_time

MAX_LISTED_GAP_COUNT = 3


@dataclass(frozen=True)
class Stabilization:
    """What `stabilize` did to a clip.

    Attributes:
        crop_pct: How much narrower the view is than without stabilisation; for a 360° strip, how much lower.
        readout_ms: The rolling shutter's readout time that was corrected; 0 for a global or undetected one.
        gaps: (start in seconds, end in seconds, cause) of each part that could not be tracked.
        skip_reason: Why no frame is stabilised, or None.
        border_pct: The mean part of the frame without a source, if a moving border replaces the crop; else None.
    """

    crop_pct: float = 0.0
    readout_ms: float = 0.0
    gaps: tuple[tuple[float, float, str], ...] = ()
    skip_reason: str | None = None
    border_pct: float | None = None

    def describe(self) -> str:
        """Return the clauses of the printed line."""
        cost = f"{self.crop_pct:.1f}% crop"
        if self.border_pct is not None:
            cost = f"no crop, a moving border on {self.border_pct:.1f}% of the frame"
        parts = [f"not stabilised: {self.skip_reason}" if self.skip_reason else f"stabilised, {cost}"]
        if self.readout_ms:
            parts.append(f"rolling shutter of {self.readout_ms:.0f} ms corrected")
        if self.gaps:
            spans = [f"{format_time(start)} to {format_time(end)} ({cause})" for start, end, cause in self.gaps]
            if len(spans) > MAX_LISTED_GAP_COUNT:
                spans[MAX_LISTED_GAP_COUNT:] = [f"{len(spans) - MAX_LISTED_GAP_COUNT} more"]
            parts.append(f"{'' if self.skip_reason else 'not stabilised '}from {', '.join(spans)}")
        return ", ".join(parts)
