"""Backbones: an image in, one feature map for each stride out."""
