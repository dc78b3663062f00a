paper: Zhang, Dong, Gao, Liu, Hua and Zhang, on their own drone video.
paper_data:
  classes: [vehicle, bigvehicle]
baseline:
  model: yolov5s
  recipe: zhang
  anchors: coco  # under any recipe, since the last row measures clustering them
  epochs: 400
  labels: {min_box: 8, split: [8, 1, 1]}
changes:
  - {name: nhn, add: nhn, claim: "precision +3.3, recall +3.1"}
  - {name: nhn+deconv, add: nhn+deconv, claim: worse than nhn on every measure}
  - {name: nhn+parallel, add: nhn+parallel, claim: "over nhn: precision +6.7, recall -3"}
  - {name: nhn+deconv+parallel, add: nhn+deconv+parallel, claim: "over nhn: precision +3.6"}
  - {name: with mrefe, add: nhn+deconv+parallel+mrefe}
  - name: with k-means++
    add: nhn+deconv+parallel+mrefe
    set: {anchors: kmeans++}
    claim: mAP50 84.2 (+8.1), precision +13.7, recall +1.6, 90.1 frames/s
