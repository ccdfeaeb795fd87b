name: benchmark
description: Version 2 of the benchmark's tasks, on fourteen public datasets.
# The tasks are frozen: a change to any of them makes a new version. Each is named dataset/track.
# From one GPU, the folds are a ring in a random order, so each GPU is once a source and once a target.
# Where `folds` names six GPUs, they were taken from such an order, favouring different architectures.
# `drop: []` keeps every row, and benchmark-gpus.csv holds the specifications that the tasks were
# frozen with where the catalogue differs, so that scores made with any release stay comparable.
rank_by: log_error
protocols:
  - name: amaris2016/new-gpu
    split: leave-one-gpu-out
    # The samples of the development datasets. A task offers all but its own source for pretraining.
    pretrain_on: &development
      - &amaris2016 {source: amaris2016, configs_per_kernel: 40, require: [counted_flops, counted_bytes, l2_bytes], drop: []}
      - &rodinia {source: rodinia, configs_per_kernel: 100, drop: []}
      - &neusight {source: neusight, configs_per_kernel: 40, drop: []}
      - &datacenter {source: datacenter, configs_per_kernel: 40, drop: [], gpus: benchmark-gpus.csv}
      - &datacenter-vllm {source: datacenter-vllm, configs_per_kernel: 26, drop: []}
      - &moe {source: moe, configs_per_kernel: 250, drop: []}
      - &llm-layers {source: llm-layers, configs_per_kernel: 40, drop: []}
      - &autotuning {source: autotuning, configs_per_kernel: 500, drop: []}
      - &opendwarfs {source: opendwarfs, drop: []}
      - &kernelbench {source: kernelbench, drop: []}
    data: *amaris2016
  - {name: amaris2016/new-architecture, split: leave-one-architecture-out, data: *amaris2016, pretrain_on: *development}
  - {name: amaris2016/new-kernel, split: leave-one-kernel-out, data: *amaris2016, pretrain_on: *development}
  - name: amaris2016/from-one-gpu
    split: from-one-gpu
    data: *amaris2016
    pretrain_on: *development
    folds: [GTX Titan Black -> GTX Titan X, GTX Titan X -> GTX 980, GTX 980 -> Quadro K5200,
            Quadro K5200 -> GTX Titan, GTX Titan -> Tesla K40, Tesla K40 -> Tesla K20, Tesla K20 -> GTX 680,
            GTX 680 -> GTX 970, GTX 970 -> GTX Titan Black]
  - name: amaris2016/few-runs
    split: leave-one-gpu-out
    budget: 8
    data: {<<: *amaris2016, configs_per_kernel: 16}
    pretrain_on: *development
    folds: [GTX Titan Black, GTX Titan X, GTX 980, Quadro K5200, GTX Titan, Tesla K40]
    models: &few-runs
      - rule-of-thumb
      - {name: rule-of-thumb-adapted, model: rule-of-thumb, adapt: true}
      - {name: calibrated-roofline-adapted, model: calibrated-roofline, adapt: true}
      - {name: tile-wave-adapted, model: tile-wave, adapt: true}
      - {name: wave-scaling-adapted, model: wave-scaling, adapt: true}
      - name: xgboost-transfer-adapted
        model: xgboost
        transfer: true
        adapt: true
        params: &small-trees {n_estimators: 60, learning_rate: 0.2, max_depth: 6, max_bin: 64}
      - {name: pretrained-trees-adapted, model: pretrained-trees, adapt: true}
      - gaussian-process
      - matrix-factorization    # Salaria et al.'s two models need some times on the target GPU
      - neural-cf
      - hybrid

  - name: rodinia/new-gpu
    split: leave-one-gpu-out
    data: *rodinia
    pretrain_on: *development
  - {name: rodinia/new-architecture, split: leave-one-architecture-out, data: *rodinia, pretrain_on: *development}
  - {name: rodinia/new-kernel, split: leave-one-kernel-out, data: *rodinia, pretrain_on: *development}
  - name: rodinia/from-one-gpu
    split: from-one-gpu
    data: *rodinia
    pretrain_on: *development
    folds: [GTX Titan X -> P100 PCIe 12GB, P100 PCIe 12GB -> GTX 980, GTX 980 -> Quadro K5200,
            Quadro K5200 -> GTX Titan, GTX Titan -> Tesla K40, Tesla K40 -> Tesla K20, Tesla K20 -> GTX 680,
            GTX 680 -> GTX 970, GTX 970 -> GTX Titan X]
  - name: rodinia/few-runs
    split: leave-one-gpu-out
    budget: 8
    data: {<<: *rodinia, configs_per_kernel: 60}
    pretrain_on: *development
    folds: [GTX Titan X, P100 PCIe 12GB, GTX 980, Quadro K5200, GTX Titan, Tesla K40]
    models: *few-runs

  - name: neusight/new-gpu
    split: leave-one-gpu-out
    data: *neusight
    pretrain_on: *development
  - {name: neusight/new-architecture, split: leave-one-architecture-out, data: *neusight, pretrain_on: *development}
  - {name: neusight/new-kernel, split: leave-one-kernel-out, n_folds: 5, data: *neusight, pretrain_on: *development}
  - name: neusight/from-one-gpu
    split: from-one-gpu
    data: *neusight
    pretrain_on: *development
    folds: [MI100 -> P100 PCIe 16GB, P100 PCIe 16GB -> H100 SXM, H100 SXM -> P4, P4 -> L4, L4 -> MI210,
            MI210 -> V100 PCIe 32GB, V100 PCIe 32GB -> A100 PCIe 40GB, A100 PCIe 40GB -> T4,
            T4 -> A100 PCIe 80GB, A100 PCIe 80GB -> MI100]
  - name: neusight/few-runs
    split: leave-one-gpu-out
    budget: 8
    data: {<<: *neusight, configs_per_kernel: 20}
    pretrain_on: *development
    folds: [MI100, P100 PCIe 16GB, L4, V100 PCIe 32GB, A100 PCIe 40GB, T4]
    models: *few-runs

  - name: datacenter/new-gpu
    split: leave-one-gpu-out
    data: *datacenter
    pretrain_on: *development
  - {name: datacenter/new-architecture, split: leave-one-architecture-out, data: *datacenter, pretrain_on: *development}
  - {name: datacenter/new-kernel, split: leave-one-kernel-out, data: *datacenter, pretrain_on: *development}
  - name: datacenter/from-one-gpu
    split: from-one-gpu
    data: *datacenter
    pretrain_on: *development
    folds: [GB300 -> H100 SXM, H100 SXM -> B300, B300 -> H200 SXM, H200 SXM -> GB200, GB200 -> RTX PRO 6000,
            RTX PRO 6000 -> L40S, L40S -> A100 SXM 80GB, A100 SXM 80GB -> B200, B200 -> GB300]
  - name: datacenter/few-runs
    split: leave-one-gpu-out
    budget: 8
    data: {<<: *datacenter, configs_per_kernel: 13}
    pretrain_on: *development
    folds: [GB300, H100 SXM, B300, RTX PRO 6000, L40S, A100 SXM 80GB]
    models: *few-runs

  - name: datacenter-vllm/new-gpu
    split: leave-one-gpu-out
    data: *datacenter-vllm
    pretrain_on: *development
    folds: [GB200, H100 SXM, RTX PRO 6000, A100 SXM 80GB, L40S, Arc Pro B60]
  - {name: datacenter-vllm/new-architecture, split: leave-one-architecture-out, data: *datacenter-vllm, pretrain_on: *development}
  - {name: datacenter-vllm/new-kernel, split: leave-one-kernel-out, data: *datacenter-vllm, pretrain_on: *development}
  - name: datacenter-vllm/from-one-gpu
    split: from-one-gpu
    data: *datacenter-vllm
    pretrain_on: *development
    folds: [GB200 -> H100 SXM, H100 SXM -> RTX PRO 6000, RTX PRO 6000 -> A100 SXM 80GB, A100 SXM 80GB -> L40S,
            L40S -> Arc Pro B60, Arc Pro B60 -> GB200]
  - name: datacenter-vllm/few-runs
    split: leave-one-gpu-out
    budget: 8
    data: *datacenter-vllm
    pretrain_on: *development
    folds: [GB200, H100 SXM, RTX PRO 6000, A100 SXM 80GB, L40S, Arc Pro B60]
    models: *few-runs

  - name: moe/new-gpu
    split: leave-one-gpu-out
    data: *moe
    pretrain_on: *development
  - {name: moe/new-architecture, split: leave-one-architecture-out, data: *moe, pretrain_on: *development}
  - name: moe/from-one-gpu
    split: from-one-gpu
    data: *moe
    pretrain_on: *development
    folds: [H200 SXM -> L20, L20 -> L40, L40 -> H100 SXM, H100 SXM -> A100 SXM 80GB, A100 SXM 80GB -> H20,
            H20 -> H800, H800 -> RTX PRO 6000, RTX PRO 6000 -> RTX A6000, RTX A6000 -> RTX 6000 Ada,
            RTX 6000 Ada -> A40, A40 -> H200 SXM]
  - name: moe/few-runs
    split: leave-one-gpu-out
    budget: 8
    data: {<<: *moe, configs_per_kernel: 109}
    pretrain_on: *development
    folds: [H200 SXM, L20, L40, H100 SXM, A100 SXM 80GB, RTX PRO 6000]
    models: *few-runs

  - name: llm-layers/new-gpu
    split: leave-one-gpu-out
    data: *llm-layers
    pretrain_on: *development
  - {name: llm-layers/new-architecture, split: leave-one-architecture-out, data: *llm-layers, pretrain_on: *development}
  - {name: llm-layers/new-kernel, split: leave-one-kernel-out, n_folds: 5, data: *llm-layers, pretrain_on: *development}
  - name: llm-layers/from-one-gpu
    split: from-one-gpu
    data: *llm-layers
    pretrain_on: *development
    folds: [RTX 4090 -> RTX PRO 6000, RTX PRO 6000 -> RTX A6000, RTX A6000 -> H100 SXM, H100 SXM -> RTX 3090,
            RTX 3090 -> RTX 4090]
  - name: llm-layers/few-runs
    split: leave-one-gpu-out
    budget: 8
    data: *llm-layers
    pretrain_on: *development
    models: *few-runs

  - name: autotuning/new-gpu
    split: leave-one-gpu-out
    data: *autotuning
    pretrain_on: *development
  - {name: autotuning/new-architecture, split: leave-one-architecture-out, data: *autotuning, pretrain_on: *development}
  - name: autotuning/from-one-gpu
    split: from-one-gpu
    data: *autotuning
    pretrain_on: *development
    folds: [RTX A6000 -> RTX A4000, RTX A4000 -> Radeon PRO W7800, Radeon PRO W7800 -> Radeon PRO W6600,
            Radeon PRO W6600 -> A100 PCIe 40GB, A100 PCIe 40GB -> MI250X, MI250X -> RTX A6000]
  - name: autotuning/few-runs
    split: leave-one-gpu-out
    budget: 8
    data: {<<: *autotuning, configs_per_kernel: 200}
    pretrain_on: *development
    models: *few-runs

  - name: opendwarfs/new-gpu
    split: leave-one-gpu-out
    data: *opendwarfs
    pretrain_on: *development
  - {name: opendwarfs/new-architecture, split: leave-one-architecture-out, data: *opendwarfs, pretrain_on: *development}
  - {name: opendwarfs/new-kernel, split: leave-one-group-out, group: application, data: *opendwarfs, pretrain_on: *development}
  - name: opendwarfs/from-one-gpu
    split: from-one-gpu
    data: *opendwarfs
    pretrain_on: *development
    folds: [R9 290X -> R9 Fury X, R9 Fury X -> RX 480, RX 480 -> GTX 1080 Ti, GTX 1080 Ti -> FirePro S9150,
            FirePro S9150 -> HD 7970, HD 7970 -> R9 295X2, R9 295X2 -> Titan X Pascal,
            Titan X Pascal -> Tesla K40, Tesla K40 -> Tesla K20, Tesla K20 -> GTX 1080, GTX 1080 -> R9 290X]
  - name: opendwarfs/few-runs
    split: leave-one-gpu-out
    budget: 8
    data: *opendwarfs
    pretrain_on: *development
    folds: [R9 290X, R9 Fury X, RX 480, GTX 1080 Ti, HD 7970, Tesla K40]
    models: *few-runs

  - name: kernelbench/new-gpu
    split: leave-one-gpu-out
    data: *kernelbench
    pretrain_on: *development
  - {name: kernelbench/new-architecture, split: leave-one-architecture-out, data: *kernelbench, pretrain_on: *development}
  - name: kernelbench/from-one-gpu
    split: from-one-gpu
    data: *kernelbench
    pretrain_on: *development
    folds: [B200 -> H100 SXM, H100 SXM -> A100 SXM 80GB, A100 SXM 80GB -> L4, L4 -> A10G, A10G -> T4,
            T4 -> L40S, L40S -> A10, A10 -> A100 SXM 40GB, A100 SXM 40GB -> B200]
  - name: kernelbench/few-runs
    split: leave-one-gpu-out
    budget: 8
    data: *kernelbench
    pretrain_on: *development
    folds: [B200, H100 SXM, A100 SXM 80GB, L4, A10G, T4]
    models: *few-runs

  # The sealed datasets.
  - name: deepbench/new-gpu
    split: leave-one-gpu-out
    data: &deepbench {source: deepbench, configs_per_kernel: 80, drop: []}
    pretrain_on: *development
  - {name: deepbench/new-architecture, split: leave-one-architecture-out, data: *deepbench, pretrain_on: *development}
  - {name: deepbench/new-kernel, split: leave-one-kernel-out, data: *deepbench, pretrain_on: *development}
  - name: deepbench/from-one-gpu
    split: from-one-gpu
    data: *deepbench
    pretrain_on: *development
    folds: [T4 -> Titan X Pascal, Titan X Pascal -> MI25, MI25 -> Titan Xp, Titan Xp -> P100 PCIe 16GB,
            P100 PCIe 16GB -> Tesla M40, Tesla M40 -> Vega Frontier Edition,
            Vega Frontier Edition -> GTX 1080 Ti, GTX 1080 Ti -> V100 SXM 16GB, V100 SXM 16GB -> GTX Titan X,
            GTX Titan X -> T4]
  - name: deepbench/few-runs
    split: leave-one-gpu-out
    budget: 8
    data: {<<: *deepbench, configs_per_kernel: 30}
    pretrain_on: *development
    folds: [T4, Titan X Pascal, MI25, Titan Xp, Tesla M40, V100 SXM 16GB]
    models: *few-runs

  - name: ginkgo/new-gpu
    split: leave-one-gpu-out
    data: &ginkgo {source: ginkgo, configs_per_kernel: 30, drop: []}
    pretrain_on: *development
    folds: [P100 PCIe 16GB, Tesla K20X, Radeon VII, Titan V, MI100, MI250X]
  - {name: ginkgo/new-architecture, split: leave-one-architecture-out, data: *ginkgo, pretrain_on: *development}
  - {name: ginkgo/new-kernel, split: leave-one-kernel-out, data: *ginkgo, pretrain_on: *development}
  - name: ginkgo/from-one-gpu
    split: from-one-gpu
    data: *ginkgo
    pretrain_on: *development
    folds: [P100 PCIe 16GB -> Tesla K20X, Tesla K20X -> Radeon VII, Radeon VII -> Titan V, Titan V -> MI100,
            MI100 -> MI250X, MI250X -> P100 PCIe 16GB]
  - name: ginkgo/few-runs
    split: leave-one-gpu-out
    budget: 8
    data: *ginkgo
    pretrain_on: *development
    folds: [P100 PCIe 16GB, Tesla K20X, Radeon VII, Titan V, MI100, MI250X]
    models: *few-runs

  - name: gpu-benches/new-gpu
    split: leave-one-gpu-out
    data: &gpu-benches {source: gpu-benches, configs_per_kernel: 22, drop: []}
    pretrain_on: *development
    folds: [MI100, MI300A, GH200 96GB, L40, V100 PCIe 32GB, A100 SXM 80GB]
  - {name: gpu-benches/new-architecture, split: leave-one-architecture-out, n_folds: 6, data: *gpu-benches, pretrain_on: *development}
  - {name: gpu-benches/new-kernel, split: leave-one-kernel-out, data: *gpu-benches, pretrain_on: *development}
  - name: gpu-benches/from-one-gpu
    split: from-one-gpu
    data: *gpu-benches
    pretrain_on: *development
    folds: [MI100 -> MI300A, MI300A -> GH200 96GB, GH200 96GB -> L40, L40 -> V100 PCIe 32GB,
            V100 PCIe 32GB -> A100 SXM 80GB, A100 SXM 80GB -> MI100]
  - name: gpu-benches/few-runs
    split: leave-one-gpu-out
    budget: 8
    data: *gpu-benches
    pretrain_on: *development
    folds: [MI100, MI300A, GH200 96GB, L40, V100 PCIe 32GB, A100 SXM 80GB]
    models: *few-runs

  - name: timm/new-gpu
    split: leave-one-gpu-out
    data: &timm {source: timm, where: {infer_img_size: [160, 256, 448, 512]}, drop: []}
    pretrain_on: *development
  - {name: timm/new-architecture, split: leave-one-architecture-out, data: *timm, pretrain_on: *development}
  - {name: timm/new-kernel, split: leave-one-group-out, group: family, n_folds: 5, data: *timm, pretrain_on: *development}
  - name: timm/from-one-gpu
    split: from-one-gpu
    data: *timm
    pretrain_on: *development
    folds: [RTX 5090 -> RTX 3090, RTX 3090 -> RTX 4090, RTX 4090 -> RTX PRO 6000 Max-Q,
            RTX PRO 6000 Max-Q -> RTX 5090]
  - name: timm/few-runs
    split: leave-one-gpu-out
    budget: 8
    data: *timm
    pretrain_on: *development
    models: *few-runs

# The built-in contestants, whose scores are stored. `make scores` fits them again.
models:
  - rule-of-thumb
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
  # Learned from the same workload's times on other GPUs, and from other datasets.
  - {name: xgboost-transfer, model: xgboost, transfer: true, params: *small-trees}
  - gaussian-process
  - pretrained-trees
  # Hybrid.
  - neusight
  - xgboost-residual
  - hybrid
