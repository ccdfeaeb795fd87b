name: amaris2016-published
description: Reproduces the learned models of Amaris et al. (2016) on the authors' own table.
data:
  source: amaris2016-published
  drop: []
protocols:
  - split: leave-one-gpu-out
    counters: own
    # The authors train on the GTX 750, but never hold it out.
    folds: [GTX 680, GTX 970, GTX 980, GTX Titan, GTX Titan Black, GTX Titan X, Quadro K5200, Tesla K20, Tesla K40]
models:
  - model: linear
    params: {tol: 1.0e-7}   # as in R, only exact copies of a feature are dropped
    per_kernel: true
    features: &features
      - cores
      - clock_mhz
      - bandwidth_gb_s
      - problem_size
      - total_load_gm
      - total_store_gm
      - total_load_sm
      - total_store_sm
      - flops_fp32
      - threads_per_block
      - blocks
      - threads
      - achieved_occupancy
  - {model: svr, params: {kernel: linear}, per_kernel: true, features: *features}
  - {model: random-forest, params: {n_estimators: 50, max_features: 5}, per_kernel: true, features: *features}
rank_by: mape_pooled
