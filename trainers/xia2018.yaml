# Xia, Yao, Hu and Hao, STACOM 2018: two V-Nets.

architecture: vnet
width: 16
coarsen: 1
windows: 0
epochs: 200
loss: {dice: 0, cross_entropy: 0, squared_dice: 1}
optimiser: {learning_rate: 0.001, beta2: 0.999, muon_rate: 0, weight_decay: 0, warm_up: 0, decay: 0, fixed_norms: 0}
monitor: {inner_split: 0.1, metric: dice}
locator_share: 0.25

locator:
  batch_size: 4
  augmentation: {rotation: 0, scaling: 0, elastic: 0, shift: 0, intensity: 0}

roi:
  batch_size: 1
  augmentation: {plain: 0, rotation: 10, scaling: 0.1, elastic: 0.01, shift: 1, mirror: true, intensity: 0}
