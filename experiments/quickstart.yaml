name: quickstart
description: Analytical, learned and hybrid models on current GPUs, in under a minute.
data:
  source: datacenter
  configs_per_kernel: 50
protocols:
  - leave-one-gpu-out
  - leave-one-kernel-out
models:
  - rule-of-thumb
  - roofline
  - calibrated-roofline
  - linear
  - {model: random-forest, params: {n_estimators: 20}}
  - {model: xgboost, params: {n_estimators: 60, learning_rate: 0.3}}
  - {model: xgboost-residual, params: {n_estimators: 60, learning_rate: 0.2}}
  - hybrid
