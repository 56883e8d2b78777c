# The demo at two privacy budgets and with none: at most 10 minutes on two CPU cores.
extends: demo.yaml
out: runs/demo-dp
data:
  init_args: {folder: runs/demo-dp, count: 64, questions: 2}
attacks: [loss_ta, min_k_pp, calibrated]
# All three share one pair of references.
references:
  recipe: {epochs: 4, rate: 1e-3, batch_size: 4}
variants:
  epsilon-8:
    train: &private
      epochs: 8
      rate: 5e-3
      batch_size: 16
      lora: {rank: 4, alpha: 16}
      privacy: {epsilon: 8}
  epsilon-32:
    train:
      <<: *private
      privacy: {epsilon: 32}
  no-dp:
