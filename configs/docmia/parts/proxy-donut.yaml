# The recipe is that of the authors' scripts, whose batch is 4 questions.
answers_only: true
proxy:
  base:
    class_path: lit_mia.models.donut.Donut
    init_args: {path: naver-clova-ix/donut-base, page_size: [1280, 960], align_long_axis: false, ban_unknown: true}
  recipe: {optimizer: adam, rate: 1e-5, batch_size: 1, epochs: 128, stop_loss: 0.01, decay: none, warmup: 0}
attacks:
  - score_ta
  - score_ua
  - score_ua_all
  - {class_path: FL, init_args: {rate: 1e-3, tau: 1.0}}
  - {class_path: FLLoRA, init_args: {rate: 1e-3, tau: 1.0}}
  # Table 7's τ of 5 stops at step 0 for any loss under 5, so it is only a variant. The authors' PFL script has 0.01.
  - {class_path: IG, init_args: {rate: 1e-3, tau: 0.01}}
  - {class_path: IG, init_args: {name: ig_tau_5, rate: 1e-3, tau: 5.0, ablation: true}}
