extends: docvqa.yaml
model:
  class_path: lit_mia.models.donut.Donut
  init_args: {path: naver-clova-ix/donut-base-finetuned-docvqa, max_answer_tokens: 48} # of 128, shared with the question
