"""COCO scoring."""
