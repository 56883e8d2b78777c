# White box: Tables 1, 2, 10, 11, 12 and 18, and Figures 4, 5a, 8 and 9.
extends: parts/targets.yaml
out: runs/docmia/white-box
variants:
  docvqa-vt5: {extends: parts/attacks-vt5.yaml, paper: docmia/white-box/docvqa/vt5}
  docvqa-donut: {extends: parts/attacks-donut.yaml, paper: docmia/white-box/docvqa/donut}
  docvqa-pix2struct-base: {extends: parts/attacks-pix2struct.yaml, paper: docmia/white-box/docvqa/pix2struct-base}
  pfl-vt5: {extends: parts/attacks-vt5.yaml, paper: docmia/white-box/pfl/vt5}
  pfl-donut: {extends: parts/attacks-donut.yaml, paper: docmia/white-box/pfl/donut}
