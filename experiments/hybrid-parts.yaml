name: hybrid-parts
description: What each part of the hybrid is worth, by leaving it out, on samples of two datasets.
data:
  source: amaris2016
  require: [counted_flops, counted_bytes, l2_bytes]
  configs_per_kernel: 35
protocols:
  - name: datacenter-gpu
    split: leave-one-gpu-out
    counters: none
    data: &datacenter {source: datacenter, configs_per_kernel: 100}
  - {name: datacenter-architecture, split: leave-one-architecture-out, counters: none, data: *datacenter}
  - {name: amaris2016-gpu-own, split: leave-one-gpu-out, counters: own}
  - name: amaris2016-gpu-calibrated
    split: leave-one-gpu-out
    counters: own
    calibration: 4
    models:
      - hybrid
      - {name: without-calibration, model: hybrid, params: {without: calibration}}
  - name: datacenter-kernel
    split: leave-one-kernel-out
    counters: none
    data: *datacenter
    models: &for-a-new-kernel
      - hybrid
      - {name: without-trees, model: hybrid, params: {without: trees}}
  - {name: amaris2016-kernel, split: leave-one-kernel-out, counters: own, models: *for-a-new-kernel}
models:
  - hybrid
  - {name: without-physics, model: hybrid, params: {without: physics}}
  - {name: without-other-gpus, model: hybrid, params: {without: other-gpus}}
  - {name: without-nearness, model: hybrid, params: {without: nearness}}
compare_to: hybrid
