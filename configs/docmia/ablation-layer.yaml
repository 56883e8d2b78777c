# The layer that FL tunes: Table 6. τ is each family's default, which is the paper's.
# The paper's "embedding layer norm" is read as the final norm, and its random block as the middle one.
extends: parts/targets.yaml
out: runs/docmia/ablation-layer
attacks:
  - {class_path: FL, init_args: {tau: paper}} # on last_fc2
  - {class_path: FL, init_args: {name: fl_last_fc1, tau: paper, layer: last_fc1, ablation: true}}
  - {class_path: FL, init_args: {name: fl_last_norm, tau: paper, layer: last_norm, ablation: true}}
  - {class_path: FL, init_args: {name: fl_middle_fc1, tau: paper, layer: middle_fc1, ablation: true}}
  - {class_path: FL, init_args: {name: fl_middle_fc2, tau: paper, layer: middle_fc2, ablation: true}}
  - {class_path: FL, init_args: {name: fl_final_norm, tau: paper, layer: final_norm, ablation: true}}
  - {class_path: FL, init_args: {name: fl_head, tau: paper, layer: head, ablation: true}}
