# sroie.yaml, cut down to about 90 minutes on two CPU cores: a smaller view of the page, 3 epochs, a looser τ and no
# references. docs/results.md reports this run.
#   lit-mia run configs/sroie-cpu.yaml --data.path PATH/TO/SROIE
extends: sroie.yaml
out: runs/sroie-cpu
data:
  init_args: {validation: 0}
base:
  init_args: {image_size: 56, max_tokens: 320}
train: {epochs: 3, rate: 5e-4, batch_size: 1}
attacks:
  - score_ta
  - score_ua
  - score_ua_all
  - loss_ta
  - score_loss_ua_all
  - gradient_ua
  - min_k
  - min_k_pp
  - max_renyi
  - zlib
  - {class_path: FL, init_args: {tau: 1e-4}}
  - {class_path: FLLoRA, init_args: {tau: 1e-4}}
  - {class_path: IG, init_args: {subset: 10, max_steps: 5}}
