base: {init_args: {path: Qwen/Qwen2-VL-7B-Instruct}}
model: runs/fimmia/targets/qwen2-vl-7b
