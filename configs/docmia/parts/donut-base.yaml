base:
  class_path: lit_mia.models.donut.Donut
  init_args: {path: naver-clova-ix/donut-base, page_size: [1280, 960], align_long_axis: false, ban_unknown: true}
