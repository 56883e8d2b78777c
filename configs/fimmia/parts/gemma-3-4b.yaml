base: {init_args: {path: google/gemma-3-4b-it}}
model: runs/fimmia/targets/gemma-3-4b
