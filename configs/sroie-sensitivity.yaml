# The recipe of sroie.yaml on 300 + 300 receipts, for two splits that no default was chosen on, and for an audit of a
# third of the training set.
#   lit-mia run configs/sroie-sensitivity.yaml --data.path PATH/TO/SROIE
extends: sroie.yaml
out: runs/sroie-sensitivity
data:
  init_args: {members: 300, non_members: 300, validation: 0}
attacks:
  - score_ta
  - score_ua
  - score_ua_all
  - loss_ta
  - score_loss_ua_all
  - gradient_ua
  - min_k
  - min_k_pp
  - fl
  - calibrated
  - calibrated_answers
  - ez_mia
  - base_ratio
  - windows
  - ez_mia_base
  - loss_sum
  - weight_change
  - combined
question_limits: []
variants:
  split-1:
    data:
      init_args: {seed: 1}
  split-2:
    data:
      init_args: {seed: 2}
  a-third:
    data:
      init_args: {seed: 3, members: 150, unaudited_members: 300, non_members: 150}
