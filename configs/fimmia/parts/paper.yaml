# FiMMIA as published: its helpers, its leaked models and its detector, with no controls.
train: &leak {epochs: 5, rate: 2e-4, batch_size: 4, lora: {rank: 8, alpha: 16, dropout: 0.05}}
detector:
  neighbours: {filler: ai-forever/FRED-T5-1.7B, filler_prefix: <SC1>}
  encoder: intfloat/e5-mistral-7b-instruct
  leaked: *leak
  training: {epochs: 10, rate: 5e-5, batch_size: 2, optimizer: adafactor, warmup: 0.03, max_gradient_norm: 10}
  controls: false
  own_loss: false
  held_out: 0.1
attacks: [fimmia, neighbourhood, loss_ta, min_k_pp]
strict_answers: true
store: runs/fimmia/store # neighbours, embeddings, leaked models and detectors serve all these configs
base: {class_path: lit_mia.models.chat.Chat, init_args: {dtype: bfloat16}}
