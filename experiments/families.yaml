name: families
description: Analytical, learned and hybrid models at their best, on the three datasets of deep-learning kernels.
protocols:
  - name: datacenter-gpu
    split: leave-one-gpu-out
    counters: none
    data: &datacenter {source: datacenter, configs_per_kernel: 300}
  - {name: datacenter-architecture, split: leave-one-architecture-out, counters: none, data: *datacenter}
  - {name: datacenter-kernel, split: leave-one-kernel-out, counters: none, data: *datacenter}
  - name: neusight-gpu
    split: leave-one-gpu-out
    counters: none
    data: &neusight {source: neusight, configs_per_kernel: 300}
  - {name: neusight-architecture, split: leave-one-architecture-out, counters: none, data: *neusight}
  - {name: neusight-kernel, split: leave-one-kernel-out, counters: none, data: *neusight}
  - name: moe-gpu
    split: leave-one-gpu-out
    data: &moe {source: moe, configs_per_kernel: 500}
  - {name: moe-architecture, split: leave-one-architecture-out, data: *moe}
models:
  - calibrated-roofline
  - tile-wave
  - xgboost-tuned
  - random-forest-tuned
  - mlp
  - xgboost-residual
  - hybrid
