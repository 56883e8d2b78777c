# Donut trained on DocVQA with and without DP-SGD: Table 21.
extends: [parts/docvqa.yaml, parts/donut-base.yaml, parts/attacks-donut.yaml]
out: runs/docmia/dp
data:
  init_args: {unaudited_members: null}
# The paper says a batch of 16, but its noise multipliers belong to 64, the batch in the authors' script.
train: {optimizer: adam, rate: 1e-4, batch_size: 64, epochs: 10, decay: none, warmup: 0}
variants:
  epsilon-8:
    train: {privacy: {epsilon: 8, delta: 1e-5, clip_norm: 8}}
    paper: docmia/dp/8
  epsilon-32:
    train: {privacy: {epsilon: 32, delta: 1e-5, clip_norm: 8}}
    paper: docmia/dp/32
  none:
    paper: docmia/dp/none
