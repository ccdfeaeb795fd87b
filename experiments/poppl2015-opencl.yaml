name: poppl2015-opencl
description: >-
  Kernel time from OpenCL source, on this machine's own device. The first run calibrates and measures it.
  The results hold for that device alone: a CPU's say nothing of a GPU.
data: {source: opencl-local, drop: []}
protocols:
  # As in the paper: models know the microbenchmarks only.
  - name: random-kernels
    split: leave-one-group-out
    group: family
    folds: [random]
    data: {source: opencl-local, where: {family: [calibration, random]}, drop: []}
  - name: suite
    split: leave-one-group-out
    group: family
    folds: [suite]
    data: {source: opencl-local, where: {family: [calibration, suite]}, drop: []}
  # Learned models do better on kernels like those that they were trained on.
  - name: trained-on-random-kernels
    split: leave-one-kernel-out
    n_folds: 5
    data: {source: opencl-local, where: {family: random}, drop: []}
models:
  - cache-aware
  - cache-unaware
  - model: linear
    features: &counts
      [threads, threads_per_block, float_add_per_item, float_sub_per_item, float_mul_per_item, float_div_per_item,
       sqrt_per_item, special_per_item, int_add_per_item, int_sub_per_item, int_mul_per_item, int_div_per_item,
       logic_per_item, loop_per_item, barrier_per_item, local_per_item, constant_read_per_item, interval_read_per_item,
       continuous_read_per_item, identical_read_per_item, complex_read_per_item, continuous_write_per_item,
       complex_write_per_item]
  - {model: random-forest, features: *counts}
  - {model: xgboost, features: *counts}
rank_by: median_ape
compare_to: cache-aware
