"""The one training loop, and the runs that it reads and writes. Nothing here needs Ray."""
