extends: docvqa.yaml
model: google/pix2struct-docvqa-base
