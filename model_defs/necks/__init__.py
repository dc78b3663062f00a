"""Necks: they mix features across strides."""
