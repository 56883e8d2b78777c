# The eight baselines, and the probes with the rates and thresholds of Table 7.
attacks:
  - score_ta
  - score_ua
  - score_ua_all
  - loss_ta
  - score_loss_ua_all
  - gradient_ua
  - min_k
  - min_k_pp
  - {class_path: FL, init_args: {rate: 1e-3, tau: 1.0}}
  - {class_path: FLLoRA, init_args: {rate: 1e-3, tau: 1.0}}
  # Table 7's τ of 5 stops at step 0 for any loss under 5, so it is only a variant. The authors' PFL script has 0.01.
  - {class_path: IG, init_args: {rate: 1e-3, tau: 0.01}}
  - {class_path: IG, init_args: {name: ig_tau_5, rate: 1e-3, tau: 5.0, ablation: true}}
