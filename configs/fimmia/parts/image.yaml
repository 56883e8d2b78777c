extends: paper.yaml
data:
  class_path: lit_mia.data.mera.MERA
  init_args: {path: MERA-evaluation/ruCommonVQA, members: 300, spare: 2000}
