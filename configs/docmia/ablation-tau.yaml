# The stop threshold τ: Figure 7b. Each probe runs once, to the smallest τ; the larger ones cut that record short.
extends: parts/targets.yaml
out: runs/docmia/ablation-tau
attacks:
  - {class_path: FL, init_args: {tau: paper}}
  - {class_path: FL, init_args: {name: fl_tau_1e-6, tau: 1e-6, ablation: true}}
  - {class_path: FL, init_args: {name: fl_tau_1e-5, tau: 1e-5, ablation: true}}
  - {class_path: FL, init_args: {name: fl_tau_1e-4, tau: 1e-4, ablation: true}}
  - {class_path: FL, init_args: {name: fl_tau_1e-3, tau: 1e-3, ablation: true}}
  - {class_path: FL, init_args: {name: fl_tau_1e-2, tau: 1e-2, ablation: true}}
  - {class_path: FL, init_args: {name: fl_tau_0.1, tau: 0.1, ablation: true}}
  - {class_path: FL, init_args: {name: fl_tau_1, tau: 1, ablation: true}}
  - {class_path: FL, init_args: {name: fl_tau_5, tau: 5, ablation: true}}
  - {class_path: FL, init_args: {name: fl_tau_10, tau: 10, ablation: true}}
  - {class_path: FLLoRA, init_args: {name: fl_lora_tau_1e-6, tau: 1e-6, ablation: true}}
  - {class_path: FLLoRA, init_args: {name: fl_lora_tau_1e-5, tau: 1e-5, ablation: true}}
  - {class_path: FLLoRA, init_args: {name: fl_lora_tau_1e-4, tau: 1e-4, ablation: true}}
  - {class_path: FLLoRA, init_args: {name: fl_lora_tau_1e-3, tau: 1e-3, ablation: true}}
  - {class_path: FLLoRA, init_args: {name: fl_lora_tau_1e-2, tau: 1e-2, ablation: true}}
  - {class_path: FLLoRA, init_args: {name: fl_lora_tau_0.1, tau: 0.1, ablation: true}}
  - {class_path: FLLoRA, init_args: {name: fl_lora_tau_1, tau: 1, ablation: true}}
  - {class_path: FLLoRA, init_args: {name: fl_lora_tau_5, tau: 5, ablation: true}}
  - {class_path: FLLoRA, init_args: {name: fl_lora_tau_10, tau: 10, ablation: true}}
  - {class_path: IG, init_args: {name: ig_tau_1e-6, tau: 1e-6, ablation: true}}
  - {class_path: IG, init_args: {name: ig_tau_1e-5, tau: 1e-5, ablation: true}}
  - {class_path: IG, init_args: {name: ig_tau_1e-4, tau: 1e-4, ablation: true}}
  - {class_path: IG, init_args: {name: ig_tau_1e-3, tau: 1e-3, ablation: true}}
  - {class_path: IG, init_args: {name: ig_tau_1e-2, tau: 1e-2, ablation: true}}
  - {class_path: IG, init_args: {name: ig_tau_0.1, tau: 0.1, ablation: true}}
  - {class_path: IG, init_args: {name: ig_tau_1, tau: 1, ablation: true}}
  - {class_path: IG, init_args: {name: ig_tau_5, tau: 5, ablation: true}}
  - {class_path: IG, init_args: {name: ig_tau_10, tau: 10, ablation: true}}
