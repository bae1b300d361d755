# Copy to .github/workflows/train.yml. The runner needs tfrun and Docker.
name: train

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  train:
    runs-on: [self-hosted, linux]
    # Above --timeout, so that tfrun ends the job and says why.
    timeout-minutes: 70
    steps:
      - uses: actions/checkout@v4

      - name: Build the image
        run: docker build --tag "trainer:$GITHUB_SHA" .

      # With exec, the signal of a cancelled workflow reaches tfrun and not a shell.
      - name: Train
        run: >-
          exec tfrun up job.yaml --ephemeral --image "trainer:$GITHUB_SHA" --pull never
          --queue-timeout 30m --timeout 1h --artifacts tfrun-report

      - name: Keep the report
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: tfrun-report
          path: tfrun-report

      - name: Delete old runs
        if: always()
        run: tfrun prune --older-than 7d
