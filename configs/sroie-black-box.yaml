# The target of sroie.yaml, held to answers only, and attacked through a proxy that learns them. It audits half of that
# run's receipts. --model may also name a file of the target's recorded answers.
#   lit-mia run configs/sroie-black-box.yaml --data.path PATH/TO/SROIE
out: runs/sroie-black-box
model: runs/sroie/target
answers_only: true
data:
  class_path: lit_mia.data.sroie.SROIE
  init_args: {path: data/sroie, members: 100, unaudited_members: 100, non_members: 100}
proxy:
  base:
    class_path: lit_mia.models.vt5.VT5
    init_args: {path: google-t5/t5-small, vision: facebook/dinov2-small, image_size: 56}
  recipe: {epochs: 5, rate: 1e-3, batch_size: 1, stop_loss: 0.01}
attacks:
  - score_ta
  - score_ua
  - score_ua_all
  - {class_path: FL, init_args: {tau: 1e-5}}
  - {class_path: FLLoRA, init_args: {tau: 1e-5}}
