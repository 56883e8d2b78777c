# Fine-tune a VT5 on 200 SROIE receipts, and audit it with 200 others.
#   lit-mia run configs/sroie.yaml --data.path PATH/TO/SROIE
out: runs/sroie
data:
  class_path: lit_mia.data.sroie.SROIE
  init_args: {path: data/sroie, members: 200, non_members: 200, validation: 20}
base:
  class_path: lit_mia.models.vt5.VT5
  init_args: {path: google-t5/t5-small, vision: facebook/dinov2-small}
train: {epochs: 5, rate: 3e-4, batch_size: 2}
attacks:
  - default
  - gradient_ua
  - fl
  - fl_lora
  - class_path: lit_mia.attacks.docmia.IG
    init_args: {subset: 40}
question_limits: [1, 2, 3, 4]
