#!/usr/bin/env python3
"""`ray job submit jobs/tune.py` runs a demo sweep. Arguments after `--` are those of `roadsight tune`."""

from entry import run

run("tune")
