# Cali3's L40 nodes (France): 2 EPYC 9254 and 4 L40 of 48 GB.
extends: slurm
resources:
  partition: gpu-l40
  cpus: 48
  exclusive: true
hardware:
  gpus_per_node: 4
  gpu_model: L40
  gpu_memory: 48G
  cpu_tdp: 200W
energy:
  pue: 1.3
  carbon_intensity: 56.04      # g/kWh in 2023 (Our World in Data, CC BY 4.0)
unconfirmed: [resources.partition, energy.pue]
