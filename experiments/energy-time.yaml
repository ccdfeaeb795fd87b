name: energy-time
description: >-
  The time of a training epoch at a higher power limit. The data are few: six networks on four
  GPUs, each epoch timed once.
data: zeus
protocols:
  - {name: new-limit, split: top-of-range, group: power_limit_w}
models:
  - dvfs
  - {model: linear, per_kernel: true}
  - {model: random-forest, params: {n_estimators: 50}}
  - xgboost
