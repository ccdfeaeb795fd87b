name: karami2015
description: Regression and principal components of counters, and each kernel's bottlenecks (Karami et al., 2015).
data:
  source: amaris2016
  drop: []
  require: &counted
    [warp_instructions, global_load_transactions, l2_bytes, counted_bytes, counted_flops, achieved_occupancy]
protocols:
  - leave-one-kernel-out
  - random-rows
  # The paper's setting: training rows and held-out rows come from one GPU.
  - name: one-gpu-new-kernel
    split: leave-one-kernel-out
    data: &one {source: amaris2016, where: {gpu: Tesla K40}, require: *counted, drop: []}
  - {name: one-gpu-random-rows, split: random-rows, data: *one}
  # OpenCL kernels, as in the papers. A simulator's features stand in for the counters.
  - name: opencl-new-application
    split: leave-one-group-out
    group: application
    data: &opendwarfs {source: opendwarfs, drop: []}
    models: &on-features
      - model: karami
        features: &features
          [opcode, granularity, barriers_per_instruction, instructions_per_operand, total_instruction_count,
           workitems, operand_sum, total_barriers_hit, min_instructions_to_barrier, max_instructions_to_barrier,
           median_instructions_to_barrier, max_simd_width, mean_simd_width, stddev_simd_width,
           total_memory_footprint, ninety_percent_memory_footprint, global_memory_address_entropy,
           local_memory_address_entropy_1, local_memory_address_entropy_2, local_memory_address_entropy_3,
           local_memory_address_entropy_4, local_memory_address_entropy_5, local_memory_address_entropy_6,
           local_memory_address_entropy_7, local_memory_address_entropy_8, local_memory_address_entropy_9,
           local_memory_address_entropy_10, total_unique_branch_instructions, ninety_percent_branch_instructions,
           branch_entropy_yokota, branch_entropy_average_linear]
      - {name: karami-plain, model: karami, params: {variant: plain}, features: *features}
      - {name: karami-components, model: karami, params: {variant: components}, features: *features}
      - linear
  - {name: opencl-random-rows, split: random-rows, data: *opendwarfs, models: *on-features}
models:
  - karami
  - {name: karami-plain, model: karami, params: {variant: plain}}
  - {name: karami-components, model: karami, params: {variant: components}}
  - linear
  - {name: roofline-fitted, model: roofline, fit_scale: true}
rank_by: mape
