paper: Zhou, Zhou and Huang, on BIT-Vehicle.
paper_data:
  classes: [Bus, Microbus, Minivan, Sedan, SUV, Truck]
baseline:
  model: yolov5s
  recipe: zhou
  anchors: coco  # under any recipe, since the last row measures clustering them
  epochs: 30
baseline_claim: mAP 90.21, 38 frames/s
changes:
  - {name: yolov4, set: {model: yolov4}}
  - {name: faster-rcnn-zf, set: {model: faster-rcnn-zf}}
  - name: zhou
    add: se-inside+sc-yolo+m-yolo
    set: {anchors: kmeans}
    claim: mAP +6.26, speed +11%
