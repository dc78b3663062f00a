# No mosaic, Mosaic and Flip-Mosaic. Flip-Mosaic turns tiles upside down, which suits overhead views only.
baseline:
  model: yolov5s
  recipe: frames
  epochs: 150
  augment: {mosaic: none}
changes:
  - {name: mosaic, set: {augment: {mosaic: mosaic}}}
  - {name: flip-mosaic, set: {augment: {mosaic: flip-mosaic}}}
