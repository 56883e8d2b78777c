# Images: leak part of a public MERA task into each model, and find it again.
# The paper pools MERA's tasks; here a run takes one. Name another with --data.path, and lower the counts to fit.
extends: parts/image.yaml
out: runs/fimmia/image
paper: fimmia/image
variants:
  qwen2.5-vl-3b: {extends: parts/qwen2.5-vl-3b.yaml}
  qwen2.5-vl-7b: {extends: parts/qwen2.5-vl-7b.yaml}
  qwen2-vl-7b: {extends: parts/qwen2-vl-7b.yaml}
  llava-next-8b: {extends: parts/llava-next-8b.yaml}
  gemma-3-4b: {extends: parts/gemma-3-4b.yaml}
  gemma-3-12b: {extends: parts/gemma-3-12b.yaml}
