# Train on the SROIE receipts at two privacy budgets and with none, attack each model, and compare them.
#   lit-mia run configs/sroie-dp.yaml --data.path PATH/TO/SROIE
extends: sroie.yaml
out: runs/sroie-dp
data:
  init_args: {validation: 0} # private training has many short epochs, and chooses among none of them
attacks: [loss_ta, fl, calibrated]
question_limits: []
# All three share one pair of references, trained as the target without DP is.
references:
  recipe: {epochs: 5, rate: 3e-4, batch_size: 2}
variants:
  epsilon-8:
    train: &private
      epochs: 15
      rate: 1.2e-2
      batch_size: 50
      lora: {rank: 8, alpha: 16}
      privacy: {epsilon: 8}
  epsilon-32:
    train:
      <<: *private
      privacy: {epsilon: 32}
  no-dp:
