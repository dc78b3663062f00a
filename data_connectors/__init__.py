"""Labelled images from folders and object storage, as a stream of augmented samples."""
