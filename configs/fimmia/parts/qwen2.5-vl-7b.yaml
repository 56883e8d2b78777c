base: {init_args: {path: Qwen/Qwen2.5-VL-7B-Instruct}}
model: runs/fimmia/targets/qwen2.5-vl-7b
