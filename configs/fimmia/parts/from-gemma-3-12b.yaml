detector:
  base: {class_path: lit_mia.models.chat.Chat, init_args: {path: google/gemma-3-12b-it, dtype: bfloat16}}
