"""Prediction on files, as source -> detect -> sinks."""
