# A short form of sroie-dp.yaml for a CPU: a small view of the page, few epochs and no references.
#   lit-mia run configs/sroie-dp-cpu.yaml --data.path PATH/TO/SROIE
extends: sroie.yaml
out: runs/sroie-dp-cpu
data:
  init_args: {validation: 0}
base:
  init_args: {image_size: 56}
train: {epochs: 4, rate: 1.5e-2, batch_size: 40, lora: {rank: 8, alpha: 16}}
attacks:
  - loss_ta
  - {class_path: FL, init_args: {tau: 1e-4, subset: 100}}
question_limits: []
variants:
  epsilon-8:
    train: {privacy: {epsilon: 8}}
  epsilon-32:
    train: {privacy: {epsilon: 32}}
