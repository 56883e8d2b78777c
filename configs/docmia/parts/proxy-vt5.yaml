# The recipe is that of the authors' scripts, whose batch is 16 questions. Their VT5 starts from a checkpoint of their
# own; this one is built from the public T5 and DiT.
answers_only: true
proxy:
  base:
    class_path: lit_mia.models.vt5.VT5
    init_args: {path: google-t5/t5-base, vision: microsoft/dit-base-finetuned-rvlcdip}
  recipe: {rate: 5e-4, batch_size: 4, epochs: 512, stop_loss: 0.01, decay: none, warmup: 0}
attacks:
  - score_ta
  - score_ua
  - score_ua_all
  - {class_path: FL, init_args: {rate: 1e-3, tau: 1e-6}}
  - {class_path: FLLoRA, init_args: {rate: 1e-3, tau: 1e-6}}
  - {class_path: IG, init_args: {rate: 1.0, tau: 1e-5}}
