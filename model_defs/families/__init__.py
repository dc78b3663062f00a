"""Whole detectors, put together from a spec."""
