# Black box, each target with each proxy: Tables 3, 4 and 16, and Figures 5b and 10.
out: runs/docmia/black-box
variants:
  docvqa-vt5-by-vt5:
    extends: [parts/docvqa-vt5.yaml, parts/proxy-vt5.yaml]
    paper: docmia/black-box/docvqa/vt5/vt5
  docvqa-vt5-by-donut:
    extends: [parts/docvqa-vt5.yaml, parts/proxy-donut.yaml]
    paper: docmia/black-box/docvqa/vt5/donut
  docvqa-donut-by-vt5:
    extends: [parts/docvqa-donut.yaml, parts/proxy-vt5.yaml]
    paper: docmia/black-box/docvqa/donut/vt5
  docvqa-donut-by-donut:
    extends: [parts/docvqa-donut.yaml, parts/proxy-donut.yaml]
    paper: docmia/black-box/docvqa/donut/donut
  docvqa-pix2struct-base-by-vt5:
    extends: [parts/docvqa-pix2struct-base.yaml, parts/proxy-vt5.yaml]
    paper: docmia/black-box/docvqa/pix2struct-base/vt5
    proxy: {curve: [1, 2, 4, 8, 16, 32, 64]}
  docvqa-pix2struct-base-by-donut:
    extends: [parts/docvqa-pix2struct-base.yaml, parts/proxy-donut.yaml]
    paper: docmia/black-box/docvqa/pix2struct-base/donut
    proxy: {curve: [1, 2, 4, 8, 16, 32, 64]}
  docvqa-pix2struct-large-by-vt5:
    extends: [parts/docvqa-pix2struct-large.yaml, parts/proxy-vt5.yaml]
    paper: docmia/black-box/docvqa/pix2struct-large/vt5
  docvqa-pix2struct-large-by-donut:
    extends: [parts/docvqa-pix2struct-large.yaml, parts/proxy-donut.yaml]
    paper: docmia/black-box/docvqa/pix2struct-large/donut
  pfl-vt5-by-vt5:
    extends: [parts/pfl-vt5.yaml, parts/proxy-vt5.yaml]
    paper: docmia/black-box/pfl/vt5/vt5
  pfl-vt5-by-donut:
    extends: [parts/pfl-vt5.yaml, parts/proxy-donut.yaml]
    paper: docmia/black-box/pfl/vt5/donut
  pfl-donut-by-vt5:
    extends: [parts/pfl-donut.yaml, parts/proxy-vt5.yaml]
    paper: docmia/black-box/pfl/donut/vt5
  pfl-donut-by-donut:
    extends: [parts/pfl-donut.yaml, parts/proxy-donut.yaml]
    paper: docmia/black-box/pfl/donut/donut
