x-common: &common
  image: mlagents-transfer
  build:
    context: ..
    dockerfile: docker/Dockerfile
  user: "${HOST_UID:-1000}"
  init: true

services:
  trainer:
    <<: *common
    environment:
      CAMERAS: "${CAMERAS:-0}"
    volumes:
      - "${UNITY_BUILD:-../builds}:/build"
      - "${CONFIGS:-../config}:/app/config:ro"
      - "${RESULTS:-../results}:/results"
    stop_grace_period: 5m # saving a large replay takes far more than Docker's 10 seconds

  tensorboard:
    <<: *common
    command: [tensorboard, --logdir, /results, --host, 0.0.0.0]
    volumes:
      - "${RESULTS:-../results}:/results:ro"
    ports:
      - "127.0.0.1:6006:6006"
