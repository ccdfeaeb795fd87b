name: benchmark
description: Version 1 of the benchmark's tasks, on ten public datasets.
# The tasks are frozen: a change to any of them makes a new version. Each is named dataset/track.
# From one GPU, the folds are a ring in a random order, so each GPU is once a source and once a target.
# `drop: []` keeps every row, and benchmark-gpus.csv holds the specifications that the tasks were
# frozen with where the catalogue differs, so that scores made with any release stay comparable.
rank_by: log_error
protocols:
  - name: amaris2016/new-gpu
    split: leave-one-gpu-out
    data: &amaris2016 {source: amaris2016, configs_per_kernel: 40, require: [counted_flops, counted_bytes, l2_bytes], drop: []}
  - {name: amaris2016/new-architecture, split: leave-one-architecture-out, data: *amaris2016}
  - {name: amaris2016/new-kernel, split: leave-one-kernel-out, data: *amaris2016}
  - name: amaris2016/from-one-gpu
    split: from-one-gpu
    data: *amaris2016
    folds: [GTX Titan Black -> GTX Titan X, GTX Titan X -> GTX 980, GTX 980 -> Quadro K5200,
            Quadro K5200 -> GTX Titan, GTX Titan -> Tesla K40, Tesla K40 -> Tesla K20, Tesla K20 -> GTX 680,
            GTX 680 -> GTX 970, GTX 970 -> GTX Titan Black]

  - name: rodinia/new-gpu
    split: leave-one-gpu-out
    data: &rodinia {source: rodinia, configs_per_kernel: 100, drop: []}
  - {name: rodinia/new-architecture, split: leave-one-architecture-out, data: *rodinia}
  - {name: rodinia/new-kernel, split: leave-one-kernel-out, data: *rodinia}
  - name: rodinia/from-one-gpu
    split: from-one-gpu
    data: *rodinia
    folds: [GTX Titan X -> P100 PCIe 12GB, P100 PCIe 12GB -> GTX 980, GTX 980 -> Quadro K5200,
            Quadro K5200 -> GTX Titan, GTX Titan -> Tesla K40, Tesla K40 -> Tesla K20, Tesla K20 -> GTX 680,
            GTX 680 -> GTX 970, GTX 970 -> GTX Titan X]

  - name: neusight/new-gpu
    split: leave-one-gpu-out
    data: &neusight {source: neusight, configs_per_kernel: 40, drop: []}
  - {name: neusight/new-architecture, split: leave-one-architecture-out, data: *neusight}
  - {name: neusight/new-kernel, split: leave-one-kernel-out, n_folds: 5, data: *neusight}
  - name: neusight/from-one-gpu
    split: from-one-gpu
    data: *neusight
    folds: [MI100 -> P100 PCIe 16GB, P100 PCIe 16GB -> H100 SXM, H100 SXM -> P4, P4 -> L4, L4 -> MI210,
            MI210 -> V100 PCIe 32GB, V100 PCIe 32GB -> A100 PCIe 40GB, A100 PCIe 40GB -> T4,
            T4 -> A100 PCIe 80GB, A100 PCIe 80GB -> MI100]

  - name: datacenter/new-gpu
    split: leave-one-gpu-out
    data: &datacenter {source: datacenter, configs_per_kernel: 40, drop: [], gpus: benchmark-gpus.csv}
  - {name: datacenter/new-architecture, split: leave-one-architecture-out, data: *datacenter}
  - {name: datacenter/new-kernel, split: leave-one-kernel-out, data: *datacenter}
  - name: datacenter/from-one-gpu
    split: from-one-gpu
    data: *datacenter
    folds: [GB300 -> H100 SXM, H100 SXM -> B300, B300 -> H200 SXM, H200 SXM -> GB200, GB200 -> RTX PRO 6000,
            RTX PRO 6000 -> L40S, L40S -> A100 SXM 80GB, A100 SXM 80GB -> B200, B200 -> GB300]

  - name: moe/new-gpu
    split: leave-one-gpu-out
    data: &moe {source: moe, configs_per_kernel: 250, drop: []}
  - {name: moe/new-architecture, split: leave-one-architecture-out, data: *moe}
  - name: moe/from-one-gpu
    split: from-one-gpu
    data: *moe
    folds: [H200 SXM -> L20, L20 -> L40, L40 -> H100 SXM, H100 SXM -> A100 SXM 80GB, A100 SXM 80GB -> H20,
            H20 -> H800, H800 -> RTX PRO 6000, RTX PRO 6000 -> RTX A6000, RTX A6000 -> RTX 6000 Ada,
            RTX 6000 Ada -> A40, A40 -> H200 SXM]

  - name: autotuning/new-gpu
    split: leave-one-gpu-out
    data: &autotuning {source: autotuning, configs_per_kernel: 500, drop: []}
  - {name: autotuning/new-architecture, split: leave-one-architecture-out, data: *autotuning}
  - name: autotuning/from-one-gpu
    split: from-one-gpu
    data: *autotuning
    folds: [RTX A6000 -> RTX A4000, RTX A4000 -> Radeon PRO W7800, Radeon PRO W7800 -> Radeon PRO W6600,
            Radeon PRO W6600 -> A100 PCIe 40GB, A100 PCIe 40GB -> MI250X, MI250X -> RTX A6000]

  # The sealed datasets.
  - name: deepbench/new-gpu
    split: leave-one-gpu-out
    data: &deepbench {source: deepbench, configs_per_kernel: 80, drop: []}
  - {name: deepbench/new-architecture, split: leave-one-architecture-out, data: *deepbench}
  - {name: deepbench/new-kernel, split: leave-one-kernel-out, data: *deepbench}
  - name: deepbench/from-one-gpu
    split: from-one-gpu
    data: *deepbench
    folds: [T4 -> Titan X Pascal, Titan X Pascal -> MI25, MI25 -> Titan Xp, Titan Xp -> P100 PCIe 16GB,
            P100 PCIe 16GB -> Tesla M40, Tesla M40 -> Vega Frontier Edition,
            Vega Frontier Edition -> GTX 1080 Ti, GTX 1080 Ti -> V100 SXM 16GB, V100 SXM 16GB -> GTX Titan X,
            GTX Titan X -> T4]

  - name: opendwarfs/new-gpu
    split: leave-one-gpu-out
    data: &opendwarfs {source: opendwarfs, drop: []}
  - {name: opendwarfs/new-architecture, split: leave-one-architecture-out, data: *opendwarfs}
  - {name: opendwarfs/new-kernel, split: leave-one-group-out, group: application, data: *opendwarfs}
  - name: opendwarfs/from-one-gpu
    split: from-one-gpu
    data: *opendwarfs
    folds: [R9 290X -> R9 Fury X, R9 Fury X -> RX 480, RX 480 -> GTX 1080 Ti, GTX 1080 Ti -> FirePro S9150,
            FirePro S9150 -> HD 7970, HD 7970 -> R9 295X2, R9 295X2 -> Titan X Pascal,
            Titan X Pascal -> Tesla K40, Tesla K40 -> Tesla K20, Tesla K20 -> GTX 1080, GTX 1080 -> R9 290X]

  - name: kernelbench/new-gpu
    split: leave-one-gpu-out
    data: &kernelbench {source: kernelbench, drop: []}
  - {name: kernelbench/new-architecture, split: leave-one-architecture-out, data: *kernelbench}
  - name: kernelbench/from-one-gpu
    split: from-one-gpu
    data: *kernelbench
    folds: [B200 -> H100 SXM, H100 SXM -> A100 SXM 80GB, A100 SXM 80GB -> L4, L4 -> A10G, A10G -> T4,
            T4 -> L40S, L40S -> A10, A10 -> A100 SXM 40GB, A100 SXM 40GB -> B200]

  - name: datacenter-vllm/new-gpu
    split: leave-one-gpu-out
    data: &datacenter-vllm {source: datacenter-vllm, configs_per_kernel: 60, drop: []}
  - {name: datacenter-vllm/new-architecture, split: leave-one-architecture-out, data: *datacenter-vllm}
  - {name: datacenter-vllm/new-kernel, split: leave-one-kernel-out, data: *datacenter-vllm}
  - name: datacenter-vllm/from-one-gpu
    split: from-one-gpu
    data: *datacenter-vllm
    folds: [GB200 -> H100 SXM, H100 SXM -> B200, B200 -> H200 SXM, H200 SXM -> B300, B300 -> GB300,
            GB300 -> RTX PRO 6000, RTX PRO 6000 -> A100 SXM 80GB, A100 SXM 80GB -> L40S, L40S -> Arc Pro B60,
            Arc Pro B60 -> GB200]

# The built-in contestants, whose scores are stored. `make scores` fits them again.
models:
  - constant
  # Analytical, from operations and bytes.
  - roofline
  - calibrated-roofline
  - tile-wave
  # Analytical, from the time on another GPU.
  - bandwidth-scaling
  - wave-scaling
  # Analytical, from hardware counters.
  - bsp
  - idioms
  - kothapalli
  - mwp-cwp
  - quantitative-roofline
  - work-flow-graph
  - zhang-owens
  # Three of those again, with a factor fitted for each kernel, as their users would.
  - {name: kothapalli-fitted, model: kothapalli, fit_scale: true}
  - {name: quantitative-roofline-fitted, model: quantitative-roofline, fit_scale: true}
  - {name: zhang-owens-fitted, model: zhang-owens, fit_scale: true}
  # Learned: general regressors, and then published methods.
  - linear
  - svr
  - random-forest
  - xgboost
  - random-forest-tuned
  - xgboost-tuned
  - mlp
  - eiger
  - karami
  - scaling-clusters
  - stargazer
  # Hybrid.
  - neusight
  - xgboost-residual
  - hybrid
