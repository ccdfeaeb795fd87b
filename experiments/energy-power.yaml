name: energy-power
description: >-
  Power on a new GPU. The data are few: six networks on four GPUs, and a single kernel on five.
target: power_w
protocols:
  - {name: zeus, split: leave-one-gpu-out, data: zeus}
  - {name: gpu-benches-power, split: leave-one-gpu-out, data: gpu-benches-power}
models:
  - rule-of-thumb
  - energy-roofline
  - dvfs
  - linear
  - {model: random-forest, params: {n_estimators: 50}}
  - xgboost
  - {name: xgboost-transfer, model: xgboost, transfer: true}
  - gaussian-process
