"""COCO and YOLO labels and mask images: reading them, and remapping them through a view."""
