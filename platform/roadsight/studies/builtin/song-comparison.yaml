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
changes:
  - {name: yolov3, set: {model: yolov3}}
  - {name: yolov4, set: {model: yolov4}}
  # torchvision's own learning rate for SSD: its VGG has no batch norm.
  - {name: ssd, set: {model: ssd, image_size: 300, optimizer: {learning_rate: 0.002}}}
  - {name: faster-rcnn, set: {model: faster-rcnn}}
  - {name: c2f, add: c2f, claim: mAP 2.2 below the full model}
  - {name: eca, add: eca, claim: mAP 2.3 below the full model}
  - {name: hornet, add: hornet}
  - {name: convnext, add: convnext}
  - name: song
    add: eiou+cam+sppcspc-group+p2+c3-dcn
    claim: mAP50 95.2; AP +0.6 for cars, +3.1 for cyclists and for pedestrians
