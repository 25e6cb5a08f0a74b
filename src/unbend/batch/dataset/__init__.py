"""A labelled dataset: its images, labels and masks, corrected through one lens."""
