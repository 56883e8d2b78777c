detector:
  base: {class_path: lit_mia.models.chat.Chat, init_args: {path: Qwen/Qwen2.5-VL-7B-Instruct, dtype: bfloat16}}
