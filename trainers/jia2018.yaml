# Jia et al., STACOM 2018, as used by Saiz Vivó, 2020: two residual U-Nets. roi.loss.contour=0.1 adds Jia's loss.

architecture: residual_unet
width: 16
coarsen: 1
windows: 0
batch_size: 1
epochs: 500
epoch_steps: 200
placement: locator
loss: {dice: 1, cross_entropy: 0}
optimiser: {learning_rate: 0.0005, beta2: 0.999, epsilon: 1.0e-7, muon_rate: 0, weight_decay: 0, warm_up: 0, decay: 0, fixed_norms: 0}
monitor: {inner_split: 0.2, metric: loss, halve_after: 10, stop_after: 50}
augmentation: {plain: 0, rotation: 10, scaling: 0.1, elastic: 0, shift: 2, mirror: true, intensity: 0}
locator_share: 0.5
