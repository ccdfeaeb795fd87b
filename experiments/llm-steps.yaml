name: llm-steps
description: A language model serving a batch of requests, from shapes alone, against PipeWeave's published predictions.
data:
  source: [datacenter, llm-steps]
  drop: []
  configs_per_kernel: 1000
protocols:
  # The five GPUs that PipeWeave never trained on. The other models learn without the target.
  - name: unseen-gpus
    split: whole-steps
    folds: [H100 SXM, H200 SXM, L40, RTX A6000, RTX PRO 6000]
  # PipeWeave trained on these GPUs. The other models learn without the target.
  - name: seen-gpus
    split: whole-steps
    folds: [A100 SXM 80GB, A40, H20, H800, L20, RTX 6000 Ada]
models:
  - pipeweave-published
  - {name: neusight-by-pipeweave, model: pipeweave-published, params: {predictor: neusight}}
  - {name: roofline-published, model: pipeweave-published, params: {predictor: roofline}}
  - roofline
  - calibrated-roofline
  - xgboost
  - xgboost-residual
  - hybrid
rank_by: mape_pooled
