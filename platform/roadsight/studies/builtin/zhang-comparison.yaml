paper: Zhang, Dong, Gao, Liu, Hua and Zhang, on their own drone video.
paper_data:
  classes: [vehicle, bigvehicle]
baseline:
  model: yolov5s
  recipe: zhang
  anchors: coco  # under any recipe, since the last row measures clustering them
  epochs: 400
  labels: {min_box: 8, split: [8, 1, 1]}
baseline_claim: mAP 8.1 below the full model
changes:
  - {name: faster-rcnn, set: {model: faster-rcnn, image_size: 800}, claim: mAP 10.5 below the full model}
  - {name: yolov3, set: {model: yolov3, image_size: 416}, claim: mAP 6.4 below the full model}
  - {name: yolov4, set: {model: yolov4, image_size: 416}, claim: mAP 22.6 below the full model}
  - name: zhang
    add: nhn+deconv+parallel+mrefe
    set: {anchors: kmeans++}
    claim: mAP50 84.2, 90.1 frames/s
