base: {init_args: {path: llava-hf/llama3-llava-next-8b-hf}}
model: runs/fimmia/targets/llava-next-8b
