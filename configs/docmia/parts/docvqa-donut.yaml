extends: docvqa.yaml
model:
  class_path: lit_mia.models.donut.Donut
  init_args:
    path: naver-clova-ix/donut-base-finetuned-docvqa
    max_answer_tokens: 48 # of 128, shared with the question
    lower_case: false # as in the authors' code, though the checkpoint was trained in lower case
    align_long_axis: false
    ban_unknown: true
