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
  - {class_path: IG, init_args: {rate: 1e-3, tau: 5.0}}
