# The recipe of the bundled model: mostly painted scans, of hearts of every size.

locator_share: 0.06
coarsen: 1
batch_size: 2
loss_every: 7
augmentation:
  scaling: 0.18
  other_sizes: 0.4
  other_scanners: 0.55
painting:
  share: 0.4
  patchy_walls: 0.1
  over_scans: 0.2

roi:
  width: 24
  augmentation:
    rotation: 20
locator:
  augmentation:
    other_scanners: 0.7
