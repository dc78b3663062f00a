"""What happens beside the steps of a run: each file is one callback."""
