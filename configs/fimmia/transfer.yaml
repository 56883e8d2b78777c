# Transfer between models: a detector trained with one model attacks each of the others.
# The diagonal is image.yaml. Each detector is trained once; so is each target, in the folder named here.
extends: parts/image.yaml
out: runs/fimmia/transfer
variants:
  qwen2.5-vl-3b-to-qwen2.5-vl-7b: {extends: [parts/from-qwen2.5-vl-3b.yaml, parts/qwen2.5-vl-7b.yaml]}
  qwen2.5-vl-3b-to-qwen2-vl-7b: {extends: [parts/from-qwen2.5-vl-3b.yaml, parts/qwen2-vl-7b.yaml]}
  qwen2.5-vl-3b-to-llava-next-8b: {extends: [parts/from-qwen2.5-vl-3b.yaml, parts/llava-next-8b.yaml]}
  qwen2.5-vl-3b-to-gemma-3-4b: {extends: [parts/from-qwen2.5-vl-3b.yaml, parts/gemma-3-4b.yaml]}
  qwen2.5-vl-3b-to-gemma-3-12b: {extends: [parts/from-qwen2.5-vl-3b.yaml, parts/gemma-3-12b.yaml]}
  qwen2.5-vl-7b-to-qwen2.5-vl-3b: {extends: [parts/from-qwen2.5-vl-7b.yaml, parts/qwen2.5-vl-3b.yaml]}
  qwen2.5-vl-7b-to-qwen2-vl-7b: {extends: [parts/from-qwen2.5-vl-7b.yaml, parts/qwen2-vl-7b.yaml]}
  qwen2.5-vl-7b-to-llava-next-8b: {extends: [parts/from-qwen2.5-vl-7b.yaml, parts/llava-next-8b.yaml]}
  qwen2.5-vl-7b-to-gemma-3-4b: {extends: [parts/from-qwen2.5-vl-7b.yaml, parts/gemma-3-4b.yaml]}
  qwen2.5-vl-7b-to-gemma-3-12b: {extends: [parts/from-qwen2.5-vl-7b.yaml, parts/gemma-3-12b.yaml]}
  qwen2-vl-7b-to-qwen2.5-vl-3b: {extends: [parts/from-qwen2-vl-7b.yaml, parts/qwen2.5-vl-3b.yaml]}
  qwen2-vl-7b-to-qwen2.5-vl-7b: {extends: [parts/from-qwen2-vl-7b.yaml, parts/qwen2.5-vl-7b.yaml]}
  qwen2-vl-7b-to-llava-next-8b: {extends: [parts/from-qwen2-vl-7b.yaml, parts/llava-next-8b.yaml]}
  qwen2-vl-7b-to-gemma-3-4b: {extends: [parts/from-qwen2-vl-7b.yaml, parts/gemma-3-4b.yaml]}
  qwen2-vl-7b-to-gemma-3-12b: {extends: [parts/from-qwen2-vl-7b.yaml, parts/gemma-3-12b.yaml]}
  llava-next-8b-to-qwen2.5-vl-3b: {extends: [parts/from-llava-next-8b.yaml, parts/qwen2.5-vl-3b.yaml]}
  llava-next-8b-to-qwen2.5-vl-7b: {extends: [parts/from-llava-next-8b.yaml, parts/qwen2.5-vl-7b.yaml]}
  llava-next-8b-to-qwen2-vl-7b: {extends: [parts/from-llava-next-8b.yaml, parts/qwen2-vl-7b.yaml]}
  llava-next-8b-to-gemma-3-4b: {extends: [parts/from-llava-next-8b.yaml, parts/gemma-3-4b.yaml]}
  llava-next-8b-to-gemma-3-12b: {extends: [parts/from-llava-next-8b.yaml, parts/gemma-3-12b.yaml]}
  gemma-3-4b-to-qwen2.5-vl-3b: {extends: [parts/from-gemma-3-4b.yaml, parts/qwen2.5-vl-3b.yaml]}
  gemma-3-4b-to-qwen2.5-vl-7b: {extends: [parts/from-gemma-3-4b.yaml, parts/qwen2.5-vl-7b.yaml]}
  gemma-3-4b-to-qwen2-vl-7b: {extends: [parts/from-gemma-3-4b.yaml, parts/qwen2-vl-7b.yaml]}
  gemma-3-4b-to-llava-next-8b: {extends: [parts/from-gemma-3-4b.yaml, parts/llava-next-8b.yaml]}
  gemma-3-4b-to-gemma-3-12b: {extends: [parts/from-gemma-3-4b.yaml, parts/gemma-3-12b.yaml]}
  gemma-3-12b-to-qwen2.5-vl-3b: {extends: [parts/from-gemma-3-12b.yaml, parts/qwen2.5-vl-3b.yaml]}
  gemma-3-12b-to-qwen2.5-vl-7b: {extends: [parts/from-gemma-3-12b.yaml, parts/qwen2.5-vl-7b.yaml]}
  gemma-3-12b-to-qwen2-vl-7b: {extends: [parts/from-gemma-3-12b.yaml, parts/qwen2-vl-7b.yaml]}
  gemma-3-12b-to-llava-next-8b: {extends: [parts/from-gemma-3-12b.yaml, parts/llava-next-8b.yaml]}
  gemma-3-12b-to-gemma-3-4b: {extends: [parts/from-gemma-3-12b.yaml, parts/gemma-3-4b.yaml]}
