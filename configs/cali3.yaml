# The Denergium study on Cali3: which hyperparameters change the energy? 400 runs.
name: cali3
cluster: cali3
resources: {cpus: 48, memory: 192G, walltime: 1h}

parameters:
  model: distilbert/distilbert-base-uncased
  dataset: fancyzhx/ag_news
  gpus: 4
  epochs: 5
  learning_rate: 5e-5
  eval_batch_size: "{{ batch_size }}"

matrix:
  batch_size: [8, 16, 32, 64]
  precision: [fp32, fp16]
  workers: [1, 2, 4, 8, 16]
  tpu_cores: [0, 512]
  gradient_accumulation: [1, 2, 4, 8, 16]

baseline: {batch_size: 8, precision: fp32, gradient_accumulation: 1}
