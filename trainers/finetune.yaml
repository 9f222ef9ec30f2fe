# The default recipe with gentler steps and no coarse start, and as many other scanners as the bundled model knows.
# It is the trainer wherever `from=` is given and `trainer=` is not.

coarse_windows: 0
optimiser:
  learning_rate: 0.004
  muon_rate: 0.008
  warm_up: 0.05
augmentation:
  other_scanners: 0.6
