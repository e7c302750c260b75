# The Denergium study on MeluXina, in fp16. 128 runs.
name: meluxina
cluster: meluxina
resources:
  account: p200000           # a placeholder: write your project's, or use --set resources.account=...
  cpus: 64
  memory: 256G
  walltime: 1h

parameters:
  model: distilbert/distilbert-base-uncased
  dataset: fancyzhx/ag_news
  gpus: 4
  epochs: 5
  learning_rate: 5e-5
  eval_batch_size: "{{ batch_size }}"
  precision: fp16

matrix:
  batch_size: [8, 16, 32, 64]
  workers: [4, 8, 32, 64]
  tpu_cores: [0, 432]
  gradient_accumulation: [1, 2, 4, 8]
