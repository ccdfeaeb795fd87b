name: energy
description: >-
  The energy of a training epoch at a higher power limit, and on a new GPU. The data are few: six
  networks on four GPUs, each epoch timed once. `energy-time` and `energy-power` predict the other
  two outcomes.
target: energy_j
data: zeus
protocols:
  - {name: new-limit, split: top-of-range, group: power_limit_w}
  - {name: new-gpu, split: leave-one-gpu-out}
models:
  - rule-of-thumb
  - dvfs
  - {model: linear, per_kernel: true}
  - {model: random-forest, params: {n_estimators: 50}}
  - xgboost
