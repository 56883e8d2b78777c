# Video: leak part of a public MERA task into each model, and find it again.
extends: parts/paper.yaml
out: runs/fimmia/video
paper: fimmia/video
data:
  class_path: lit_mia.data.mera.MERA
  init_args: {path: MERA-evaluation/CommonVideoQA, members: 200, spare: 750}
variants:
  qwen2.5-vl-3b: {base: {init_args: {path: Qwen/Qwen2.5-VL-3B-Instruct}}}
  qwen2.5-vl-7b: {base: {init_args: {path: Qwen/Qwen2.5-VL-7B-Instruct}}}
  llava-next-video-7b: {base: {init_args: {path: llava-hf/LLaVA-NeXT-Video-7B-hf}}}
