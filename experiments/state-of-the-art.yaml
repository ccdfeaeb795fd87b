name: state-of-the-art
description: Six later systems, from 2015 to 2025, on a new GPU, a new architecture and a new kernel.
# Three of these models scale a time measured on another GPU, and decline a workload that has none. So that they decline
# few rows, each `where` keeps what ran on more than one GPU, or on more than one architecture where that is held out.
data:
  source: amaris2016
  drop: []
  where: {threads_per_block: [64, 128, 256]}
  require:
    - fp32_instructions
    - fp32_fma_instructions
    - integer_instructions
    - load_store_instructions
    - control_instructions
    - counted_flops
    - counted_bytes
protocols:
  - {name: new-gpu, split: leave-one-gpu-out}
  - {name: new-kernel, split: leave-one-kernel-out}
  # Mangrove's own setting: the kernel and the GPU are both known.
  - split: random-rows
    models:
      - quantitative-roofline
      - {name: quantitative-roofline-fitted, model: quantitative-roofline, fit_scale: true}
      - mangrove
      - neusight
      - {name: roofline-fitted, model: roofline, fit_scale: true}
  - name: datacenter-new-gpu
    split: leave-one-gpu-out
    data: {source: datacenter, configs_per_kernel: 100, sample_seed: 3, drop: []}
    models: &without-counters
      - wave-scaling
      - bandwidth-scaling
      - scaling-clusters
      - neusight
      - {name: roofline-fitted, model: roofline, fit_scale: true}
  - name: datacenter-new-architecture
    split: leave-one-architecture-out
    data:
      source: datacenter
      drop: []
      configs_per_kernel: 100
      sample_seed: 3
      where:
        kernel: [gemm_bf16, gemm_fp8, gemm_fp8_block, gemm_nvfp4, encoder_attention, prefill_attention_fp8,
                 mla_prefill, mla_decode, quantize]
    models: *without-counters
  - name: neusight-new-gpu
    split: leave-one-gpu-out
    counters: none
    data: {source: neusight, where: {kernel: [bmm, linear]}, configs_per_kernel: 300, drop: []}
    models: *without-counters
models:
  - quantitative-roofline
  - {name: quantitative-roofline-fitted, model: quantitative-roofline, fit_scale: true}
  - wave-scaling
  - bandwidth-scaling
  - mangrove
  - scaling-clusters
  - neusight
  - {name: roofline-fitted, model: roofline, fit_scale: true}
rank_by: mape
