# The default recipe with gentler steps and no coarse start, and more augmentation for the few scans that it may get.
# It is the trainer wherever `from=` is given and `trainer=` is not.

coarse_windows: 0
loss:
  cross_entropy: 1
optimiser:
  learning_rate: 0.004
  muon_rate: 0.008
  warm_up: 0.05
augmentation:
  plain: 0
  other_scanners: 0.6
