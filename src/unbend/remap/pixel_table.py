"""A fixed mapping of 8-bit planes, as a table of each output pixel's taps and weights."""

from dataclasses import dataclass

import numpy as np

from unbend.remap.table_kernel import GROUP_PX, TILE_HEIGHT_PX, draw_groups, get_weight_tables, tabulate_pixels


@dataclass(frozen=True, eq=False)
class PixelTable:
    """The result of `tabulate_pixels`. `band_starts` are the indices in `offsets` at which a band may start."""

    offsets: np.ndarray
    entries: np.ndarray
    band_starts: np.ndarray

    def draw_band(self, padded: np.ndarray, target: np.ndarray, band_index: int, band_count: int) -> None:
        """Draw one of `band_count` disjoint parts of the contiguous `target` from the `padded` source."""
        assert target.flags.c_contiguous and target.dtype == padded.dtype == np.uint8
        last = len(self.band_starts) - 1
        band = slice(*self.band_starts[[last * band_index // band_count, last * (band_index + 1) // band_count]])
        draw_groups(padded, self.offsets[band], self.entries[band], *get_weight_tables(), target)


def build_pixel_table(
    nodes: np.ndarray, columns: np.ndarray, rows: np.ndarray, padded_shape: tuple[int, int], *, cancels_ripple: bool
) -> PixelTable | None:
    """Return the table for these arguments of `resample_planes`, or None if the target is narrower than a group."""
    if len(columns) < GROUP_PX:
        return None
    max_count = len(rows) * -(-len(columns) // GROUP_PX)
    offsets, entries = np.empty(max_count, np.uint32), np.empty((max_count, 2, GROUP_PX), np.uint32)
    count = tabulate_pixels(nodes, columns, rows, padded_shape, cancels_ripple, offsets, entries)
    # A row's last group may overlap its neighbour, so two threads must not share a row.
    tile_rows = offsets[:count] // (len(columns) * TILE_HEIGHT_PX)
    band_starts = np.searchsorted(tile_rows, np.arange(-(-len(rows) // TILE_HEIGHT_PX) + 1))
    return PixelTable(offsets[:count], entries[:count], band_starts)
