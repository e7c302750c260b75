# Any OAR cluster with a host/gpu/core hierarchy. Extend it to describe yours.
scheduler: oar
resources:
  walltime: 1h
limits:
  max_array_size: 1001
energy:
  node_overhead: 24%
unconfirmed: [limits.max_array_size, energy.node_overhead]
