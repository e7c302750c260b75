# MeluXina's GPU nodes (Luxembourg): 2 EPYC 7452 and 4 A100 of 40 GB.
extends: slurm
login_shell: true              # `module` exists only in a login shell
required: [account]
resources:
  partition: gpu
  qos: default
  cpus: 64
  exclusive: true
limits:
  qos_walltime: {test: 30m, short: 6h, default: 48h, long: 144h}
hardware:
  gpus_per_node: 4
  gpu_model: A100
  gpu_memory: 40G
  cpu_tdp: 155W
energy:
  pue: 1.3
  carbon_intensity: 105.26     # g/kWh in 2023 (Our World in Data, CC BY 4.0)
unconfirmed: [limits.qos_walltime, energy.pue]
