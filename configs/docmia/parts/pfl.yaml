# 300 documents of PFL-DocVQA's Blue training files, and 300 Red documents of unseen providers.
data:
  class_path: lit_mia.data.pfl.PFLDocVQA
  init_args: {path: ./data/pfl, members: 300, non_members: 300, unaudited_members: 0}
store: runs/docmia/store
strict_answers: true
