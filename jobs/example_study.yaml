# ray job submit jobs/ablation.py -- jobs/example_study.yaml --data s3://bucket/dataset
name: example
baseline:
  model: yolov5n
  epochs: 30
changes:
  - p2
  - p2+eiou
  - name: flip-mosaic
    set:
      augment: {mosaic: flip-mosaic}
  - name: larger
    set:
      model: yolov5s
seeds: [0, 1, 2]
