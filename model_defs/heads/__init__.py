"""Heads: features in, raw box predictions out."""
