# Any Slurm cluster. Extend it to describe yours.
scheduler: slurm
resources:
  walltime: 1h
limits:
  max_array_size: 1001         # Slurm's default; see `scontrol show config`
energy:
  node_overhead: 24%
unconfirmed: [limits.max_array_size, energy.node_overhead]
