# What `make demo` and a bare `ray job submit jobs/ablation.py` run: a few minutes on two cores.
name: demo
data: synthetic
baseline:
  model: roadsight-n
  window: 128
  steps: 250
changes:
  - eiou
  - p2
seeds: [0, 1]
