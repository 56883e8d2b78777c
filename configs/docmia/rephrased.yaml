# Questions in other words: Tables 17 and 19 (white box) and 20 (black box). The paper names Mistral, but no version.
out: runs/docmia/rephrased
rephrase: {model: mistralai/Mistral-7B-Instruct-v0.2}
variants:
  docvqa-vt5:
    extends: [parts/docvqa-vt5.yaml, parts/attacks-vt5.yaml]
    paper: docmia/rephrased/docvqa/vt5
  docvqa-donut:
    extends: [parts/docvqa-donut.yaml, parts/attacks-donut.yaml]
    paper: docmia/rephrased/docvqa/donut
  pfl-vt5:
    extends: [parts/pfl-vt5.yaml, parts/attacks-vt5.yaml]
    paper: docmia/rephrased/pfl/vt5
  pfl-donut:
    extends: [parts/pfl-donut.yaml, parts/attacks-donut.yaml]
    paper: docmia/rephrased/pfl/donut
  docvqa-donut-by-donut:
    extends: [parts/docvqa-donut.yaml, parts/proxy-donut.yaml]
  docvqa-pix2struct-base-by-donut:
    extends: [parts/docvqa-pix2struct-base.yaml, parts/proxy-donut.yaml]
  pfl-vt5-by-donut:
    extends: [parts/pfl-vt5.yaml, parts/proxy-donut.yaml]
