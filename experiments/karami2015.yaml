name: karami2015
description: Regression and principal components of counters, and each kernel's bottlenecks (Karami et al., 2015).
data:
  source: amaris2016
  require: &counted
    [warp_instructions, global_load_transactions, l2_bytes, counted_bytes, counted_flops, achieved_occupancy]
protocols:
  - leave-one-kernel-out
  - random-rows
  # The paper's setting: training rows and held-out rows come from one GPU.
  - name: one-gpu-new-kernel
    split: leave-one-kernel-out
    data: &one {source: amaris2016, where: {gpu: Tesla K40}, require: *counted}
  - {name: one-gpu-random-rows, split: random-rows, data: *one}
models:
  - karami
  - {name: karami-plain, model: karami, params: {variant: plain}}
  - {name: karami-components, model: karami, params: {variant: components}}
  - linear
  - {name: roofline-fitted, model: roofline, fit_scale: true}
