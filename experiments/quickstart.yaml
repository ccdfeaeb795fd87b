name: quickstart
description: Analytical against learned models on current GPUs, in under a minute.
data:
  source: datacenter
  configs_per_kernel: 100
protocols:
  - leave-one-gpu-out
  - leave-one-kernel-out
models:
  - roofline
  - linear
  - {model: random-forest, params: {n_estimators: 30}}
  - xgboost
