"""The job that makes the shipped model. `python -m jobs.vehicles --help` lists its stages."""
