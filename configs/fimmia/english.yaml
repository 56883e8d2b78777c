# Transfer to English sets: a detector trained on Russian items attacks the released model, beside MM-Detect.
# Membership is unknown here, so the result is the share of items that each test flags.
extends: parts/paper.yaml
out: runs/fimmia/english
train: null
base: null
model: {class_path: lit_mia.models.chat.Chat, init_args: {path: Qwen/Qwen2.5-VL-3B-Instruct, dtype: bfloat16}}
detector:
  data:
    class_path: lit_mia.data.mera.MERA
    init_args: {path: MERA-evaluation/ruCommonVQA, members: 300, spare: 2000}
attacks: [fimmia, neighbourhood, option_order]
data:
  class_path: lit_mia.data.columns.Columns
  init_args: {image: image, spare: 300} # the spare items train the control model
variants:
  scienceqa:
    data:
      init_args:
        {path: derek-thomas/ScienceQA, split_name: test, question: question, options: choices, answer: answer,
         answer_is_index: true, require_media: true}
  mmstar:
    data: {init_args: {path: Lin-Chen/MMStar, config: val, split_name: val, question: question, answer: answer}}
    attacks: [fimmia, neighbourhood] # its options are part of the question's text, not a column
  coco:
    data: {init_args: {path: lmms-lab/COCO-Caption2017, split_name: val, prompt: Describe the image., answer: answer}}
    attacks: [fimmia, neighbourhood]
