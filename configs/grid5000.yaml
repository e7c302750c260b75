# The Denergium study on Grid'5000: power caps and clocks, each against the unlimited run. 6 runs.
name: grid5000
cluster: grid5000
# Limits need root through sudo-g5k, which takes the whole node: so one reservation runs them all.
resources: {cpus: 64, memory: 256G, walltime: 1h, runs_per_job: 6}

parameters:
  model: distilbert/distilbert-base-uncased
  dataset: fancyzhx/ag_news
  gpus: 4
  epochs: 5
  learning_rate: 5e-5
  eval_batch_size: "{{ batch_size }}"
  batch_size: 64
  precision: fp16
  workers: 24
  gradient_accumulation: 4

one_at_a_time:
  power_cap: [100%, 85%, 70%, 50%]
  gpu_clock: [100%, 85%, 70%]
