"""An evaluation's rows as Markdown tables that also read well in a terminal."""

import re
from typing import Any

# A title, and each column's key, heading and format.
TABLES = {
    "Median errors; bend over the bent lenses, harmed over the straight ones": (
        ("views", "Views", "d"),
        ("bend_px", "Bend px", ".2f"),
        ("bend_p90_px", "Its p90", ".1f"),
        ("harmed_pct", "Harmed %", ".0f"),
        ("focal_pct", "Focal %", ".1f"),
        ("vfov_deg", "VFoV deg", ".2f"),
        ("roll_deg", "Roll deg", ".2f"),
        ("pitch_deg", "Pitch deg", ".2f"),
    ),
    "The rectified image against the truly rectified one; medians over the bent lenses": (
        ("psnr_db", "PSNR dB", ".1f"),
        ("ssim", "SSIM", ".3f"),
        ("photometric", "Photometric", ".5f"),
        ("best_pct", "Lowest in %", ".0f"),
    ),
    "Errors inside the stated 90% interval, %": (
        ("inside_bend_pct", "Bend", ".0f"),
        ("inside_focal_pct", "Focal", ".0f"),
        ("inside_vfov_pct", "VFoV", ".0f"),
        ("inside_roll_pct", "Roll", ".0f"),
        ("inside_pitch_pct", "Pitch", ".0f"),
    ),
}
FILL_FORMATS = {"psnr_db": ".2f", "ssim": ".3f", "fid": ".1f"}


def format_calibration_report(rows: list[dict[str, Any]]) -> list[str]:
    """Format the rows of `evaluate` as the lines of Markdown tables."""
    lines = []
    for title, columns in TABLES.items():
        cells = [
            [_escape_markdown(row["scene"]), row["method"]]
            + ["-" if row[key] is None else format(row[key], format_spec) for key, _, format_spec in columns]
            for row in rows
            if any(row[key] is not None for key, _, _ in columns)
        ]
        if cells:
            lines += [
                "",
                title,
                "",
                *_format_table(["Scene", "Method", *(heading for _, heading, _ in columns)], cells),
            ]
    return lines[1:]


def format_fill_report(rows: list[dict[str, Any]]) -> list[str]:
    """Format the rows of `score_fills` as the lines of ROP's Table 1."""
    counts = {row["class"]: row["photos"] for row in rows}
    cells: dict[str, list[str]] = {}
    for row in rows:
        metrics = [format(row[key], format_spec) for key, format_spec in FILL_FORMATS.items() if row[key] is not None]
        cells.setdefault(row["method"], [row["method"]]).append(" / ".join(metrics))
    title = "PSNR dB / SSIM" + " / FID" * any(row["fid"] is not None for row in rows)
    table = _format_table(
        ["Method", *(f"{grade.capitalize()} ({count})" for grade, count in counts.items())], [*cells.values()]
    )
    return [title, "", *table, "", f"Known pixels changed: {sum(row['known_changed_px'] for row in rows)}"]


def _format_table(headings: list[str], cells: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(headings, *cells, strict=True)]
    rows = [headings, ["-" * width for width in widths], *cells]
    return [f"| {' | '.join(map(str.ljust, row, widths, strict=False))} |" for row in rows]


def _escape_markdown(name: str) -> str:
    """Escape Markdown in a scene `name`, which comes from the user's manifest."""
    return re.sub(r"[\\|<\[`*&]", r"\\\g<0>", name)
