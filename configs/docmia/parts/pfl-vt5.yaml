extends: pfl.yaml
model: ./checkpoints/pfl-vt5 # the PFL-DocVQA competition's checkpoint folder, which you download
