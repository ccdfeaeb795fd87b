name: amaris2016
description: The four models of Amaris et al. (2016), told the same things, with 0 to 8 calibration runs.
data:
  source: amaris2016
  drop: []
  require: [fp32_fma_instructions, global_load_requests, achieved_occupancy]
models:
  - bsp
  - &linear
    model: linear
    per_kernel: true
    features: &features
      - cores
      - clock_mhz
      - bandwidth_gb_s
      - problem_size
      - global_load_requests
      - global_store_requests
      - shared_load_requests
      - shared_store_requests
      - flops_fp32
      - threads_per_block
      - blocks
      - threads
      - achieved_occupancy
  - &svr {model: svr, params: {kernel: linear}, per_kernel: true, features: *features}
  - &forest {model: random-forest, params: {n_estimators: 50, max_features: 5}, per_kernel: true, features: *features}
protocols:
  # The reserve keeps the same rows out of scoring for every count of calibration runs.
  - {name: calibration-0, split: leave-one-gpu-out, counters: own, calibration: 0, reserve: 8}
  - {name: calibration-1, split: leave-one-gpu-out, counters: own, calibration: 1, reserve: 8}
  - {name: calibration-2, split: leave-one-gpu-out, counters: own, calibration: 2, reserve: 8}
  - {name: calibration-4, split: leave-one-gpu-out, counters: own, calibration: 4, reserve: 8}
  - {name: calibration-8, split: leave-one-gpu-out, counters: own, calibration: 8, reserve: 8}
  # The setting in which the paper scored its BSP model: one block size for each kernel, and one timed run.
  - name: one-block-size
    split: leave-one-gpu-out
    counters: own
    calibration: 1
    data:
      source: amaris2016
      drop: []
      where: {threads_per_block: [128, 256]}
      require: [fp32_fma_instructions, global_load_requests, achieved_occupancy]
    models:
      - bsp
      - *linear
      - *svr
      - *forest
      # To a regression the timed run is one row among hundreds. These scale to it, as the BSP model does.
      - {name: linear-fitted, model: linear, per_kernel: true, fit_scale: true, features: *features}
      - {name: svr-fitted, model: svr, params: {kernel: linear}, per_kernel: true, fit_scale: true, features: *features}
compare_to: bsp
rank_by: mape
report: {figures: all}
