# Strong scaling of ResNet-50 (Huber et al., arXiv:2508.07706): all of ImageNet on 1 to 256 GPUs. 110 runs.
name: resnet-strong
cluster: horeka
resources:
  cpus: 76
  walltime: 48h
  max_requeues: 10           # a run on few GPUs goes on from its checkpoint, over several jobs

parameters:
  model: microsoft/resnet-50 # only its shape is used
  pretrained: false
  dataset: $IMAGENET         # train/CLASS/ and val/CLASS/; set it in `resources.env`, or export it
  train_limit: 1281167       # all of it; `plan` counts steps from this
  epochs: 100
  optimizer: sgd
  learning_rate: 0.1
  lr_scaling: linear
  base_global_batch_size: 256
  warmup: 5 epochs
  schedule: plateau
  plateau_factor: 0.5
  plateau_patience: 5
  momentum: 0.9
  weight_decay: 1e-4
  image_size: 224
  precision: tf32            # plain PyTorch lets cuDNN use TF32; `fp32` does not
  workers: 16

matrix:
  gpus: [1, 2, 4, 8, 16, 32, 64, 128, 256]

variants:
  local-256: {batch_size: 256}
  global-256: {global_batch_size: 256}
  global-8192: {global_batch_size: 8192}

exclude:
  - when: "variant == 'global-8192' and gpus < 32"   # too large for a card

baseline: {variant: local-256, gpus: 1}
repeats: 5
