# From yolov5n to roadsight-n. Two of the changes save time, so each row gets the same time.
baseline:
  model: yolov5n
  minutes: 1.5
design: cumulative
equal: time
changes:
  - points
  - slim
  - patches
seeds: [2, 3, 4]
