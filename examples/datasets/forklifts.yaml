data: s3://datasets/forklifts
fail_above: 0.05
