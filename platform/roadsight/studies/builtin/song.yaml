paper: Song, Chai and Zhang (2024), on KITTI.
paper_data:
  classes: [Car, Cyclist, Pedestrian]
  merge: {Person_sitting: Pedestrian}
baseline:
  model: yolov5s
  recipe: song
  epochs: 150
  labels: {split: [8, 2, 0]}
baseline_claim: mAP50 92.5
design: cumulative
changes:
  - {name: eiou, add: eiou, claim: mAP50 +1.0}
  - {name: cam, add: cam, claim: mAP50 +0.4}
  - {name: sppcspc-group, add: sppcspc-group, claim: "cyclist AP +0.4, pedestrian AP +0.2"}
  - {name: p2, add: p2, claim: mAP50 +0.9}
  - {name: c3-dcn, add: c3-dcn, claim: mAP50 95.2 in all}
