# The layer that FL tunes: Table 6. τ is each family's default, which is the paper's.
# The paper's "embedding layer norm" is read as the final norm, and its random block as the middle one.
extends: parts/targets.yaml
out: runs/docmia/ablation-layer
attacks:
  - fl # on last_fc2
  - {class_path: FL, init_args: {name: fl_last_fc1, layer: last_fc1, ablation: true}}
  - {class_path: FL, init_args: {name: fl_last_norm, layer: last_norm, ablation: true}}
  - {class_path: FL, init_args: {name: fl_middle_fc1, layer: middle_fc1, ablation: true}}
  - {class_path: FL, init_args: {name: fl_middle_fc2, layer: middle_fc2, ablation: true}}
  - {class_path: FL, init_args: {name: fl_final_norm, layer: final_norm, ablation: true}}
  - {class_path: FL, init_args: {name: fl_head, layer: head, ablation: true}}
