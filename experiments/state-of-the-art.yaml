name: state-of-the-art
description: Six later systems, from 2015 to 2025, on a new GPU, a new architecture and a new kernel.
data:
  source: amaris2016
  require: [fp32_instructions, fp32_fma_instructions, integer_instructions, load_store_instructions, control_instructions, counted_flops, counted_bytes]
protocols:
  - {name: new-gpu, split: leave-one-gpu-out}
  - {name: new-kernel, split: leave-one-kernel-out}
  - {name: missing-cells, split: missing-cells}
  - name: datacenter-new-gpu
    split: leave-one-gpu-out
    data: &datacenter {source: datacenter, configs_per_kernel: 300}
    models: &without-counters
      - wave-scaling
      - bandwidth-scaling
      - scaling-clusters
      - neusight
      - {name: roofline-fitted, model: roofline, fit_scale: true}
  - {name: datacenter-new-architecture, split: leave-one-architecture-out, data: *datacenter, models: *without-counters}
  - {name: neusight-new-gpu, split: leave-one-gpu-out, counters: none, data: {source: neusight, configs_per_kernel: 300}, models: *without-counters}
models:
  - quantitative-roofline
  - {name: quantitative-roofline-fitted, model: quantitative-roofline, fit_scale: true}
  - wave-scaling
  - bandwidth-scaling
  - mangrove
  - scaling-clusters
  - neusight
  - {name: roofline-fitted, model: roofline, fit_scale: true}
