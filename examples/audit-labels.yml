# A GitHub Actions workflow for a repository that holds labels: copy it to .github/workflows/.
name: Audit labels
on:
  push:
    branches: [main]
    paths: ["labels/**"]
permissions:
  contents: read
concurrency: audit-labels
jobs:
  audit:
    runs-on: self-hosted # one that reaches the cluster
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.15"
      - run: pip install 'kfp>=2.18,<3' awscli
      - name: Upload the labels
        env:
          AWS_ENDPOINT_URL: ${{ vars.S3_ENDPOINT }}
          AWS_ACCESS_KEY_ID: ${{ secrets.S3_ACCESS_KEY }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.S3_SECRET_KEY }}
        run: aws s3 sync --delete labels s3://datasets/forklifts/labels
      - name: Audit
        env:
          KFP_ENDPOINT: ${{ vars.KFP_ENDPOINT }}
          KFP_EXISTING_TOKEN: ${{ secrets.KFP_TOKEN }}
        # kfp exits with 0 however the run ends, so grep decides.
        run: |
          kfp run submit --pipeline-name labelmend-audit --experiment-name labelmend \
            --run-name "labels $GITHUB_SHA" --watch \
            data=s3://datasets/forklifts fail_above=0.05 gpus=1 | tee run.log
          grep -q 'finished with state SUCCEEDED' run.log
