"""Networks, losses, box decoding and anchor fitting."""
