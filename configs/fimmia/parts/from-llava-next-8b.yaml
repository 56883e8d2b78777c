detector:
  base: {class_path: lit_mia.models.chat.Chat, init_args: {path: llava-hf/llama3-llava-next-8b-hf, dtype: bfloat16}}
