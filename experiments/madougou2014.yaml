name: madougou2014
description: The models surveyed by Madougou et al. (2014), on tiled matrix multiplication, then another GPU or kernel.
data:
  source: amaris2016
  drop: []
  require: &counted [warp_instructions, l2_bytes, counted_bytes, shared_load_transactions, shared_store_transactions]
protocols:
  - name: tiled-matmul
    split: random-rows
    data: &tiled {source: amaris2016, where: {kernel: MMSC}, require: *counted, drop: []}
  - {name: another-gpu, split: leave-one-gpu-out, counters: own, data: *tiled}
  - {name: another-kernel, split: leave-one-kernel-out}
  # One timed run of the new kernel on each GPU. Only a model that fits something can use it.
  - name: another-kernel-calibrated
    split: leave-one-kernel-out
    calibration: 1
    models:
      - &mwp-cwp {name: mwp-cwp-fitted, model: mwp-cwp, fit_scale: true}
      - &corrected {name: mwp-cwp-corrected-fitted, model: mwp-cwp, params: {variant: corrected}, fit_scale: true}
      - &max {name: kothapalli-max-fitted, model: kothapalli, fit_scale: true}
      - &sum {name: kothapalli-sum-fitted, model: kothapalli, params: {variant: sum}, fit_scale: true}
      - &zhang-owens {name: zhang-owens-fitted, model: zhang-owens, fit_scale: true}
      - &work-flow-graph {name: work-flow-graph-fitted, model: work-flow-graph, fit_scale: true}
      - &idioms {name: idioms-fitted, model: idioms, fit_scale: true}
      - &eiger {name: eiger-logs, model: eiger, params: {logs: true}, tune: {threshold: [0.01, 0.0001]}}
models:
  - mwp-cwp
  - *mwp-cwp
  - {name: mwp-cwp-corrected, model: mwp-cwp, params: {variant: corrected}}
  - *corrected
  - {name: kothapalli-max, model: kothapalli}
  - *max
  - {name: kothapalli-sum, model: kothapalli, params: {variant: sum}}
  - *sum
  - zhang-owens
  - *zhang-owens
  - work-flow-graph
  - *work-flow-graph
  - idioms
  - *idioms
  - {model: eiger, tune: {threshold: [0.01, 0.0001]}}
  - *eiger
  - stargazer
  - {name: stargazer-logs, model: stargazer, params: {logs: true}}
  # To score a simulator beside them, copy this spec and add its predictions:
  # - {name: gpgpu-sim, model: external, params: {table: simulated.csv}}
rank_by: mape
report: {figures: all}
