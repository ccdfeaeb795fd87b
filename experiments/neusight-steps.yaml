name: neusight-steps
description: Whole training and inference steps, from shapes alone, against NeuSight's published predictions.
data:
  source: [neusight, neusight-steps]
  drop: []
protocols:
  # The three GPUs that NeuSight never trained on. No model here trains on any of them.
  - name: unseen-gpus
    split: whole-steps
    folds: &unseen [H100 SXM, L4, A100 PCIe 80GB]
    params: {unseen: *unseen}
  # NeuSight trained on these GPUs, the MI250 apart. The other models leave each out in turn.
  - name: seen-gpus
    split: whole-steps
    folds: [P4, P100 PCIe 16GB, V100 PCIe 32GB, T4, A100 PCIe 40GB, MI100, MI210, MI250]
    params: {unseen: *unseen}
models:
  - neusight-published
  - {name: habitat-published, model: neusight-published, params: {predictor: habitat}}
  - {name: li-published, model: neusight-published, params: {predictor: micro}}
  - {name: roofline-published, model: neusight-published, params: {predictor: roofline}}
  - roofline
  - calibrated-roofline
  - xgboost
  - xgboost-residual
  - hybrid
rank_by: mape_pooled
