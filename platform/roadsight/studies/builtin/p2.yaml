# Does an output at stride 4 help on your data?
name: p2
baseline:
  model: roadsight-n
changes:
  - p2
seeds: [0, 1, 2]
