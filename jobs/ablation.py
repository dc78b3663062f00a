#!/usr/bin/env python3
"""`ray job submit jobs/ablation.py` runs the demo study. Arguments after `--` are those of `roadsight ablate`."""

from entry import run

run("ablate")
