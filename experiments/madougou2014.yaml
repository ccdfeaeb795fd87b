name: madougou2014
description: The models surveyed by Madougou et al. (2014), on tiled matrix multiplication, then another GPU or kernel.
data:
  source: amaris2016
  require: &counted [warp_instructions, l2_bytes, counted_bytes, shared_load_transactions, shared_store_transactions]
protocols:
  - name: tiled-matmul
    split: random-rows
    data: &tiled {source: amaris2016, where: {kernel: MMSC}, require: *counted}
  - {name: another-gpu, split: leave-one-gpu-out, counters: own, data: *tiled}
  - {name: another-kernel, split: leave-one-kernel-out}
  - {name: another-kernel-calibrated, split: leave-one-kernel-out, calibration: 1}
models:
  - mwp-cwp
  - {name: mwp-cwp-fitted, model: mwp-cwp, fit_scale: true}
  - {name: mwp-cwp-corrected, model: mwp-cwp, params: {variant: corrected}}
  - {name: mwp-cwp-corrected-fitted, model: mwp-cwp, params: {variant: corrected}, fit_scale: true}
  - {name: kothapalli-max, model: kothapalli}
  - {name: kothapalli-max-fitted, model: kothapalli, fit_scale: true}
  - {name: kothapalli-sum, model: kothapalli, params: {variant: sum}}
  - {name: kothapalli-sum-fitted, model: kothapalli, params: {variant: sum}, fit_scale: true}
  - zhang-owens
  - {name: zhang-owens-fitted, model: zhang-owens, fit_scale: true}
  - work-flow-graph
  - {name: work-flow-graph-fitted, model: work-flow-graph, fit_scale: true}
  - idioms
  - {name: idioms-fitted, model: idioms, fit_scale: true}
  - eiger
  - {name: eiger-logs, model: eiger, params: {logs: true}}
  - stargazer
  - {name: stargazer-logs, model: stargazer, params: {logs: true}}
  # To score a simulator beside them, copy this spec and add its predictions:
  # - {name: gpgpu-sim, model: external, params: {table: simulated.csv}}
