# The paper has one table, which is both its ablation and its comparison. It starts from pretrained weights: --weights.
paper: Zhao and Gao (2021), on their own road images.
baseline:
  model: yolov4-tiny
  recipe: zhao
  epochs: 100
  labels: {split: [6500, 1200, 300]}
changes:
  - {name: yolov4, set: {model: yolov4}, claim: "above the other two in AP, recall and precision"}
  - {name: zhao, add: third-scale+zhao-loss, claim: "AP +4.4, recall +4.6, precision +8.4"}
