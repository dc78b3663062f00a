# ray job submit jobs/tune.py -- jobs/example_sweep.yaml --data s3://bucket/dataset
name: example-sweep
baseline:
  model: yolov5n
  epochs: 30
trials: 40
space:
  optimizer.learning_rate: {low: 0.001, high: 0.03, log: true}
  augment.mosaic: [none, mosaic, flip-mosaic]
  anchors: [kmeans++, evolution, coco]
  anchors_per_level: {low: 1, high: 5}
  anchor_scale: {low: 0.7, high: 1.4, log: true}
  loss.anchor_ratio: {low: 2, high: 4}
  add.level: [null, p2]
  add.loss: [null, eiou]
