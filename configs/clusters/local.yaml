# This machine: a laptop or a single server.
scheduler: local
energy:
  pue: 1.0
  node_overhead: 24%
unconfirmed: [energy.node_overhead]
