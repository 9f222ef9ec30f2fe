# The recipe of the bundled model: many painted scans, of hearts of every size. It is meant for a GPU.

locator_share: 0.53
coarsen: 1
windows: 0
width: 16
batch_size: 6
loss:
  cross_entropy: 1
  limbs: 2
loss_every: 7
optimiser:
  learning_rate: 0.004
  muon_rate: 0.011
  weight_decay: 0.03
  decay: 0.85
  fixed_norms: 0.15
augmentation:
  plain: 0
  scaling: 0.18
  other_sizes: 0.4
  other_scanners: 0.55
painting:
  share: 0.4
  patchy_walls: 0.1
  over_scans: 0.35

roi:
  augmentation:
    rotation: 20
locator:
  augmentation:
    other_scanners: 0.7
