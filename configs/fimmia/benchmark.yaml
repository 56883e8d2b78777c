# Was this model trained on my benchmark? With this project's defaults: small multilingual helpers, and controls.
#   lit-mia run configs/fimmia/benchmark.yaml --model MODEL --data.path ITEMS.jsonl
# The spare items train the detector, and should be ones that the model has not seen: label them `member: false`.
out: runs/fimmia/benchmark
model: HuggingFaceTB/SmolVLM-256M-Instruct
data:
  class_path: lit_mia.data.files.Files
  init_args: {path: data/benchmark.jsonl, spare: 100}
detector: {controls: true}
attacks: [fimmia, neighbourhood, loss_ta, min_k_pp]
