# FL's features and their pooling: Tables 13, 14 and 15. After white-box.yaml this makes no model call.
# τ is each family's default, which is the paper's.
extends: parts/targets.yaml
out: runs/docmia/ablation-features
attacks:
  - {class_path: FL, init_args: {tau: paper}} # all three features, pooled all four ways
  - loss_ta
  - gradient_ua
  - {class_path: FL, init_args: {name: fl_utility, tau: paper, features: [utility], <<: &by_mean {poolings: [mean], ablation: true}}}
  - {class_path: FL, init_args: {name: fl_distance, tau: paper, features: [distance], <<: *by_mean}}
  - {class_path: FL, init_args: {name: fl_steps, tau: paper, features: [steps], <<: *by_mean}}
  - {class_path: FL, init_args: {name: fl_distance_utility, tau: paper, features: [distance, utility], <<: *by_mean}}
  - {class_path: FL, init_args: {name: fl_steps_utility, tau: paper, features: [steps, utility], <<: *by_mean}}
  - {class_path: FL, init_args: {name: fl_distance_steps, tau: paper, features: [distance, steps], <<: *by_mean}}
  - {class_path: FL, init_args: {name: fl_mean, tau: paper, poolings: [mean], ablation: true}}
  - {class_path: FL, init_args: {name: fl_min, tau: paper, poolings: [min], ablation: true}}
  - {class_path: FL, init_args: {name: fl_max, tau: paper, poolings: [max], ablation: true}}
  - {class_path: FL, init_args: {name: fl_median, tau: paper, poolings: [median], ablation: true}}
