# 300 pages of DocVQA's train split and 300 of val. The paper uses test, whose official files have no answers.
data:
  class_path: lit_mia.data.docvqa.DocVQA
  init_args: {path: ./data/docvqa, members: 300, non_members: 300, unaudited_members: 0}
store: runs/docmia/store # one for all tables, so that nothing is measured twice
strict_answers: true
