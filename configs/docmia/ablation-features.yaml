# FL's features and their pooling: Tables 13, 14 and 15. After white-box.yaml this makes no model call.
# τ is each family's default, which is the paper's.
extends: parts/targets.yaml
out: runs/docmia/ablation-features
attacks:
  - fl # all three features, pooled all four ways
  - loss_ta
  - gradient_ua
  - {class_path: FL, init_args: {name: fl_utility, features: [utility], <<: &by_mean {poolings: [mean], ablation: true}}}
  - {class_path: FL, init_args: {name: fl_distance, features: [distance], <<: *by_mean}}
  - {class_path: FL, init_args: {name: fl_steps, features: [steps], <<: *by_mean}}
  - {class_path: FL, init_args: {name: fl_distance_utility, features: [distance, utility], <<: *by_mean}}
  - {class_path: FL, init_args: {name: fl_steps_utility, features: [steps, utility], <<: *by_mean}}
  - {class_path: FL, init_args: {name: fl_distance_steps, features: [distance, steps], <<: *by_mean}}
  - {class_path: FL, init_args: {name: fl_mean, poolings: [mean], ablation: true}}
  - {class_path: FL, init_args: {name: fl_min, poolings: [min], ablation: true}}
  - {class_path: FL, init_args: {name: fl_max, poolings: [max], ablation: true}}
  - {class_path: FL, init_args: {name: fl_median, poolings: [median], ablation: true}}
