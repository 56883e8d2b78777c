# The target of sroie.yaml, held to answers only, and attacked through a proxy that learns them.
#   lit-mia run configs/sroie-black-box.yaml --data.path PATH/TO/SROIE
extends: sroie.yaml
out: runs/sroie-black-box
model: runs/sroie/target
store: runs/sroie/store
answers_only: true
proxy:
  base:
    class_path: lit_mia.models.vt5.VT5
    init_args: {path: google-t5/t5-small, vision: facebook/dinov2-small}
  recipe: {epochs: 12, rate: 3e-4, batch_size: 4, stop_loss: 0.01}
  curve: [1, 3, 6]
attacks: [score_ta, score_ua, score_ua_all, fl, fl_lora, calibrated_answers]
