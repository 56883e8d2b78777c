# The target of sroie-cpu.yaml, held to answers only, and attacked through a proxy that learns them. To fit a CPU it
# audits 30 of the 200 members, and 30 other receipts.
#   lit-mia run configs/sroie-black-box.yaml --data.path PATH/TO/SROIE
extends: sroie-cpu.yaml
out: runs/sroie-black-box
model: runs/sroie-cpu/target
store: runs/sroie-cpu/store
data:
  init_args: {members: 30, unaudited_members: 170, non_members: 30}
answers_only: true
proxy:
  base:
    class_path: lit_mia.models.vt5.VT5
    init_args: {path: google-t5/t5-small, vision: facebook/dinov2-small, image_size: 56, max_tokens: 320}
  recipe: {epochs: 5, rate: 1e-3, batch_size: 1, stop_loss: 0.01}
attacks:
  - score_ta
  - score_ua
  - score_ua_all
  - {class_path: FL, init_args: {tau: 1e-4}}
  - {class_path: FLLoRA, init_args: {tau: 1e-4}}
question_limits: []
