name: protocols
description: The same models, with the same counters, under every split.
data:
  source: amaris2016
  require: [counted_flops, counted_bytes, global_load_requests]
  configs_per_kernel: 30
protocols:
  - {split: random-rows, counters: own}
  - {split: missing-cells, counters: own}
  - {split: larger-sizes, counters: own}
  - {split: leave-one-group-out, group: threads_per_block, counters: own}
  - {split: leave-one-gpu-out, counters: own}
  - {split: from-one-gpu, counters: own}
  - {split: leave-one-architecture-out, counters: own}
  - {split: next-generation, counters: own}
  - {split: leave-one-kernel-out, counters: own}
  - {split: leave-both-out, counters: own, n_folds: 3}
models:
  - roofline
  - bsp
  - linear
  - {model: random-forest, params: {n_estimators: 30}}
report: {figures: all}
