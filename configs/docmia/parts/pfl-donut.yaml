# Trains this target as in Table 9. To audit the authors' own checkpoint, put it in `model`'s folder and set `train`
# to null.
extends: [pfl.yaml, donut-base.yaml]
data:
  init_args: {unaudited_members: null, validation: 300}
model: ./checkpoints/pfl-donut
# The paper's 800,000 steps of 4 questions are about 14 epochs. A batch here counts documents, of about 3 questions.
# Table 9 lists a weight decay, which the authors' code does not apply. Under Adam it would wipe out the weights.
train: {optimizer: adam, rate: 3e-5, warmup: 0.1, batch_size: 1, epochs: 14, patience: 3}
