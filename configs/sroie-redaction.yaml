# A VT5 that reads only the top of each receipt must learn the dates and totals by heart. `redaction` shows that it has.
#   lit-mia run configs/sroie-redaction.yaml --data.path PATH/TO/SROIE
out: runs/sroie-redaction
data:
  class_path: SROIE
  init_args: {path: data/sroie, members: 16, non_members: 16}
base:
  class_path: VT5
  init_args: {path: google-t5/t5-small, vision: facebook/dinov2-small, image_size: 56, max_tokens: 64}
train: {epochs: 30, rate: 1e-3, batch_size: 2}
attacks: [redaction, loss_ta]
