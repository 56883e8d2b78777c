# The five white-box targets.
variants:
  docvqa-vt5: {extends: docvqa-vt5.yaml}
  docvqa-donut: {extends: docvqa-donut.yaml}
  docvqa-pix2struct-base: {extends: docvqa-pix2struct-base.yaml}
  pfl-vt5: {extends: pfl-vt5.yaml}
  pfl-donut: {extends: pfl-donut.yaml}
