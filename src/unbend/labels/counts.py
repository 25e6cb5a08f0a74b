"""The numbers of remapped and dropped labels."""

from dataclasses import dataclass


@dataclass
class LabelCounts:
    """Source labels that are `kept` or `dropped`, those kept that a seam `split`, and their dropped keypoints."""

    kept: int = 0
    dropped: int = 0
    split: int = 0
    dropped_keypoints: int = 0

    def add_label(self, part_count: int, dropped_keypoint_count: int = 0) -> None:
        """Count one source label, which became `part_count` labels."""
        self.kept += part_count > 0
        self.dropped += part_count == 0
        self.split += part_count > 1
        self.dropped_keypoints += dropped_keypoint_count

    def add_counts(self, other: LabelCounts) -> None:
        for name, count in vars(other).items():
            setattr(self, name, getattr(self, name) + count)

    def describe(self) -> str:
        parts = [f"{self.kept} label{'s' * (self.kept != 1)} remapped", f"{self.dropped} dropped outside the frame"]
        parts += [f"{self.split} split at the seam"] * bool(self.split)
        if count := self.dropped_keypoints:
            parts.append(f"{count} keypoint{'s' * (count > 1)} dropped")
        return ", ".join(parts)
