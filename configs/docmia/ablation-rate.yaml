# The probe's rate: Figure 7a. As there, FL and FLLoRA tune the output layer, and utility is not a feature.
# τ is each family's default, which is the paper's.
extends: parts/targets.yaml
out: runs/docmia/ablation-rate
attacks:
  - {class_path: FL, init_args: {tau: paper}}
  - {class_path: FL, init_args: {name: fl_rate_1e-4, tau: paper, rate: 1e-4, <<: &on_head {layer: head, <<: &shared {features: [distance, steps], ablation: true}}}}
  - {class_path: FL, init_args: {name: fl_rate_1e-3, tau: paper, rate: 1e-3, <<: *on_head}}
  - {class_path: FL, init_args: {name: fl_rate_1e-2, tau: paper, rate: 1e-2, <<: *on_head}}
  - {class_path: FL, init_args: {name: fl_rate_0.1, tau: paper, rate: 0.1, <<: *on_head}}
  - {class_path: FL, init_args: {name: fl_rate_0.5, tau: paper, rate: 0.5, <<: *on_head}}
  - {class_path: FL, init_args: {name: fl_rate_1, tau: paper, rate: 1, <<: *on_head}}
  - {class_path: FLLoRA, init_args: {name: fl_lora_rate_1e-4, tau: paper, rate: 1e-4, <<: *on_head}}
  - {class_path: FLLoRA, init_args: {name: fl_lora_rate_1e-3, tau: paper, rate: 1e-3, <<: *on_head}}
  - {class_path: FLLoRA, init_args: {name: fl_lora_rate_1e-2, tau: paper, rate: 1e-2, <<: *on_head}}
  - {class_path: FLLoRA, init_args: {name: fl_lora_rate_0.1, tau: paper, rate: 0.1, <<: *on_head}}
  - {class_path: FLLoRA, init_args: {name: fl_lora_rate_0.5, tau: paper, rate: 0.5, <<: *on_head}}
  - {class_path: FLLoRA, init_args: {name: fl_lora_rate_1, tau: paper, rate: 1, <<: *on_head}}
  - {class_path: IG, init_args: {name: ig_rate_1e-3, rate: 1e-3, <<: *shared}}
  - {class_path: IG, init_args: {name: ig_rate_1e-2, rate: 1e-2, <<: *shared}}
  - {class_path: IG, init_args: {name: ig_rate_0.1, rate: 0.1, <<: *shared}}
  - {class_path: IG, init_args: {name: ig_rate_0.5, rate: 0.5, <<: *shared}}
  - {class_path: IG, init_args: {name: ig_rate_1, rate: 1, <<: *shared}}
  - {class_path: IG, init_args: {name: ig_rate_5, rate: 5, <<: *shared}}
  - {class_path: IG, init_args: {name: ig_rate_10, rate: 10, <<: *shared}}
  - {class_path: IG, init_args: {name: ig_rate_20, rate: 20, <<: *shared}}
