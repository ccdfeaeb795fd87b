name: salaria2019
description: Filling in the matrix of kernels by GPUs from its measured cells alone (Salaria et al., 2018 and 2019).
data:
  source: amaris2016
  drop: []
  require: [warp_instructions]
protocols:
  - name: amaris2016
    split: missing-cells
    repeats: 2
    models:
      - neighbours
      - matrix-factorization
      - neural-cf
      - {name: neural-cf-ips, model: neural-cf, params: {target: ips, memory_heads: true}}
      - {name: levels-only, model: matrix-factorization, params: {rank: 0}}
  - {name: amaris2016-30, split: missing-cells, known_share: 0.3, repeats: 5}
  - {name: amaris2016-50, split: missing-cells, known_share: 0.5, repeats: 5}
  - {name: amaris2016-70, split: missing-cells, known_share: 0.7, repeats: 5}
  - {name: amaris2016-90, split: missing-cells, known_share: 0.9, repeats: 5}
  - name: datacenter
    split: missing-cells
    repeats: 2
    # A workload that ran on a single GPU has no known time once that cell is held out, and no collaborative model can
    # predict it. This sample has few.
    data: &datacenter {source: datacenter, configs_per_kernel: 100, sample_seed: 3, drop: []}
  - {name: datacenter-30, split: missing-cells, known_share: 0.3, repeats: 5, data: *datacenter}
  - {name: datacenter-50, split: missing-cells, known_share: 0.5, repeats: 5, data: *datacenter}
  - {name: datacenter-70, split: missing-cells, known_share: 0.7, repeats: 5, data: *datacenter}
  - {name: datacenter-90, split: missing-cells, known_share: 0.9, repeats: 5, data: *datacenter}
  # Whole programs with no features at all, which is the papers' own setting.
  - {name: kernelbench, split: missing-cells, repeats: 2, data: &kernelbench {source: kernelbench, drop: []}}
  - {name: kernelbench-30, split: missing-cells, known_share: 0.3, repeats: 5, data: *kernelbench}
  - {name: kernelbench-50, split: missing-cells, known_share: 0.5, repeats: 5, data: *kernelbench}
  - {name: kernelbench-70, split: missing-cells, known_share: 0.7, repeats: 5, data: *kernelbench}
  - {name: kernelbench-90, split: missing-cells, known_share: 0.9, repeats: 5, data: *kernelbench}
models:
  - neighbours
  - matrix-factorization
  - neural-cf
  - {name: levels-only, model: matrix-factorization, params: {rank: 0}}
rank_by: mape
