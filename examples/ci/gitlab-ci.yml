# Copy to .gitlab-ci.yml. The runner needs tfrun and Docker: a shell executor,
# or a Docker executor that mounts the host's /var/run/docker.sock.
train:
  tags: [gpu]
  interruptible: true
  # Above --timeout, so that tfrun ends the job and says why.
  timeout: 70m
  script:
    - docker build --tag "trainer:$CI_COMMIT_SHA" .
    - >-
      tfrun up job.yaml --ephemeral --image "trainer:$CI_COMMIT_SHA" --pull never
      --queue-timeout 30m --timeout 1h --artifacts tfrun-report
  after_script:
    - tfrun prune --older-than 7d
  artifacts:
    when: always
    paths: [tfrun-report]
    reports:
      junit: tfrun-report/junit.xml
