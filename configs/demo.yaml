# What `lit-mia demo` runs: a few minutes on two CPU cores.
out: runs/demo
data:
  class_path: lit_mia.data.invoices.Invoices
  init_args: {folder: runs/demo, count: 64, questions: 2}
base:
  class_path: lit_mia.models.vt5.VT5
  init_args: {path: google-t5/t5-small, vision: facebook/dinov2-small, image_size: 56, max_answer_tokens: 12}
attacks: [default, fl, fl_lora]
train: {epochs: 6, rate: 1e-3, batch_size: 4}
