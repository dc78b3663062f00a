"""Necks: they mix features across strides. Each has `channels`, the width of its output at each stride."""
