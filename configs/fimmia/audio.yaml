# Audio: leak part of a public MERA task into the model, and find it again.
extends: parts/paper.yaml
out: runs/fimmia/audio
paper: fimmia/audio
data:
  class_path: lit_mia.data.mera.MERA
  init_args: {path: MERA-evaluation/ruEnvAQA, members: 100, spare: 360}
base: {init_args: {path: Qwen/Qwen2-Audio-7B-Instruct}}
