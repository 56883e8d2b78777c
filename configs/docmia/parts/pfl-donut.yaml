# This target is not public, so the first run that needs it trains it, as in Table 9.
extends: [pfl.yaml, donut-base.yaml]
data:
  init_args: {unaudited_members: null, validation: 300}
model: ./checkpoints/pfl-donut
# The paper's 800,000 steps of 4 questions are about 14 epochs. A batch here counts documents, of about 3 questions.
train: {optimizer: adam, rate: 3e-5, weight_decay: 0.01, warmup: 0.1, batch_size: 1, epochs: 14, patience: 3}
