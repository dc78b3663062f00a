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
  - {name: se-inside, add: se-inside, claim: "mAP +2.8, speed -5.4%"}
  - {name: se-outside, add: se-outside, claim: a little above the baseline}
  - {name: sc-yolo, add: sc-yolo, claim: "mAP 87.45, speed +81%"}
  - {name: m-yolo, add: m-yolo, claim: "mAP 95.88, 22 frames/s"}
  - name: together
    add: se-inside+sc-yolo+m-yolo
    set: {anchors: kmeans}
    claim: mAP +6.26, speed +11%
