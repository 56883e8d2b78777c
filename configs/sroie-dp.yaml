# Train on the SROIE receipts at two privacy budgets and with none, attack each model, and compare them.
#   lit-mia run configs/sroie-dp.yaml --data.path PATH/TO/SROIE
extends: sroie.yaml
out: runs/sroie-dp
data:
  init_args: {validation: 0} # private training has many short epochs, and chooses among none of them
attacks:
  - loss_ta
  - calibrated
  - {class_path: FL, init_args: {tau: 1e-4, subset: 100}}
question_limits: []
variants:
  epsilon-8:
    # A few noisy steps cannot learn to ignore a large, untrained view of the page.
    base: &small-view
      init_args: {image_size: 56}
    train: &private
      epochs: 8
      rate: 1e-2
      batch_size: 40
      lora: {rank: 8, alpha: 16}
      privacy: {epsilon: 8}
  epsilon-32:
    base: *small-view
    train:
      <<: *private
      privacy: {epsilon: 32}
  no-dp:
