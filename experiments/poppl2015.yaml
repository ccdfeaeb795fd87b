name: poppl2015
description: Kernel time by class of access, with and without caches, and copies in and out (Pöppl and Herz, 2015).
data:
  source: amaris2016
  drop: []
  require:
    - fp32_instructions
    - integer_instructions
    - global_load_requests
    - global_store_requests
    - shared_load_requests
    - shared_store_requests
    - l2_read_bytes
    - l2_write_bytes
    - dram_read_bytes
protocols:
  - leave-one-kernel-out
  - {split: leave-one-gpu-out, counters: own}
  - random-rows
  - name: copies
    split: random-rows
    data: {source: amaris2016-copies, drop: []}
    models:
      - transfer-time
      - {name: transfer-time-line, model: transfer-time, params: {method: line}}
models:
  - cache-aware
  - cache-unaware
  - {name: roofline-fitted, model: roofline, fit_scale: true}
  - linear
rank_by: mape
