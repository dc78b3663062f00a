"""Ablations: a baseline, changes to it, and seeds."""
