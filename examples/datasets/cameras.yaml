data: s3://datasets/cameras
out: s3://datasets/labelmend/cameras-latest
folds: 5
options:
  group: 'camera\d+'
  tune_blocks: 2
