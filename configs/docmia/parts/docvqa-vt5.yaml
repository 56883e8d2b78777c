extends: docvqa.yaml
model: rubentito/vt5-base-spdocvqa
