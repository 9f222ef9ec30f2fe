# The default recipe. Any key can be set on the command line, as in augmentation.rotation=10.
# A trainer file of your own needs only the keys that differ from these.

budget: null          # wall-clock time a fold, both stages together; null is 10m on a CPU, 20m on a GPU
steps: null           # steps a fold, both stages together; replaces the budget
locator_share: 0.12   # of the budget or the steps
seed: 0
from: null            # a model to start from
device: auto          # auto, cpu, cuda, cuda:N, or a list to spread folds over; auto takes every GPU
compile: auto         # torch.compile; auto uses it on a GPU, for a stage of five minutes or more
precision: auto       # auto, float32, bfloat16 or float16

# The keys from here on hold for both stages, unless set again under `locator` or `roi`.
architecture: lean    # lean, vnet or residual_unet
extra_convolutions: 0 # at each level
width: null           # channels at the first level; null follows from the budget and the device's speed
coarsen: null         # multiplies the finest spacing; null is 1 on a GPU, and follows the budget on a CPU
dropout: true         # where the architecture has any
batch_size: null      # of each process; null is 2, or more on a GPU with time and memory to spare
epochs: null          # the stage's length where neither budget nor steps is set
epoch_steps: null     # null is one pass over the training cases
windows: null         # the first share of the run, on windows of a large cuboid; null is 0.7 of a CPU's budget
coarse_windows: 0.55  # the first share of that, in which the windows have a coarser spacing and see further
placement: reference  # or locator: what centres the ROI network's training crops; a partly labelled case takes locator
tuning: deep          # with `from`: deep trains every layer, shallow only the last ones

monitor:
  inner_split: 0      # share of the training cases held out to score each epoch; the best epoch is kept
  metric: dice        # dice or loss
  halve_after: null   # epochs without a better score before the rate is halved
  stop_after: null    # the same, before training stops

loss:                 # the weight of each term
  dice: 1
  cross_entropy: 1
  squared_dice: 0
  weighted_cross_entropy: 0
  contour: 0
  limbs: 0            # for what is missed inside narrow parts, such as veins
loss_every: 1         # the loss takes every nth voxel; choose an odd number, such as 7

optimiser:
  learning_rate: 0.005  # AdamW's
  beta2: 0.99
  epsilon: 1.0e-8
  muon_rate: 0.02       # for the hidden convolutions; 0 leaves them to AdamW
  weight_decay: 0.05
  warm_up: 0.03         # share of the run
  decay: 0.7            # the last share of the run, over which the rates fall to zero
  fixed_norms: 0        # the last share of the run, in which batch norms keep their statistics, as in prediction

augmentation:
  plain: 0            # share of samples that are only shifted, and so are as sharp as a scan in prediction
  rotation: 15        # degrees about each axis
  scaling: 0.15       # either way, as a share
  other_sizes: 0      # share of samples scaled to the size of another case, as from a child's to an adult's
  elastic: 0.02       # typical displacement, as a share of the cuboid
  shift: 1            # multiplies the jitter of a sample's position
  mirror: false       # left and right matter in a heart
  intensity: 1        # multiplies the strength of all intensity changes
  other_scanners: 0.6 # share of MRI samples given another contrast, bias field, resolution, noise or field of view

painting:                 # of masks without scans. Brightness 1 is bright blood. Each [low, high] is drawn from anew
  share: null             # of the samples, where there are scans too; null takes every case equally often
  over_scans: 0           # share of the samples of real scans whose structures are painted over
  joined: [LA+LV, RA+RV, LV+aorta, RV+PA, RA+SVC, RA+IVC]  # any others that touch get a septum
  look: {inside: [0.7, 1], wall: [0.1, 0.55], wall_mm: [1, 3.5]}
  structures:             # what differs from `look`, by name
    LV: {wall_mm: [5, 12]}
    RV: {wall_mm: [2, 5]}
  inset_mm: [0, 0]        # how far inside the masks' outer edge the walls begin
  patchy_walls: 0.4       # share of the samples whose walls have patches
  patches: [0.7, 1.3]
  septa: [0.1, 0.55]
  fat: [0.1, 1.2]         # a layer around all the structures
  fat_mm: [2, 9]
  surroundings: [[0.2, 0.6], [0, 0.15], [0, 0.3], [0.3, 1.1]]  # blobs of each kind, over a ground of the first
  vessels: 2              # sets of tubes in the surroundings, as bright as `look.inside`
  tones: [[0, 0.05], [0.05, 0.4], [0.15, 0.65], [0.5, 0.9], [0.8, 1.1]]  # over a scan: what its 0 to 1 become
  texture: [0, 0.12]
  blur_mm: [0.3, 1.5]
  noise: [0, 0.1]
  styles:                 # other kinds of scan, each with its chance and what differs from the above
    lge: &lge             # thin walls are as bright as blood, and the labels reach into them; muscle and fat are nulled
      chance: 0.18
      look: {inside: [0.8, 1], wall: [0.75, 1.15], wall_mm: [1.2, 2]}
      inset_mm: [1.1, 1.3]
      structures:
        LV: {wall: [0.1, 0.6]}
        RV: {wall: [0.2, 0.8], wall_mm: [1.5, 4]}
      patchy_walls: 0.6
      patches: [0.7, 1.6]
      septa: [0.3, 1.3]
      fat: [0.05, 0.4]
      surroundings: [[0.1, 0.45], [0.05, 0.2], [0.05, 0.3], [0.2, 0.7]]
      tones: [[0.05, 0.15], [0.1, 0.3], [0.15, 0.5], [0.5, 0.9], [0.8, 1]]
      texture: [0.02, 0.1]
      blur_mm: [0.3, 0.9]
      noise: [0.02, 0.11]
    scar:                 # LGE of walls that are thicker and brighter
      <<: *lge
      chance: 0.24
      look: {inside: [0.8, 1], wall: [1.05, 1.7], wall_mm: [2, 4]}
      patchy_walls: 0.8
      patches: [0.6, 1.9]
    ct:                   # air is 0, so all tissue lies close to contrast-filled blood
      chance: 0.12
      look: {inside: [0.9, 1], wall: [0.72, 0.8], wall_mm: [1, 2.5]}
      structures:
        RA: {inside: [0.82, 1]}
        RV: {inside: [0.82, 1]}
        SVC: {inside: [0.85, 1.3]}
        IVC: {inside: [0.78, 0.9]}
      patchy_walls: 0
      septa: [0.7, 0.8]
      fat: [0.62, 0.7]
      surroundings: [[0.7, 0.8], [0.05, 0.2], [0.05, 0.2], [0.6, 0.7], [0.7, 1.1]]
      tones: [[0, 0.1], [0.6, 0.72], [0.72, 0.78], [0.76, 0.9], [0.9, 1]]
      texture: [0, 0.02]
      blur_mm: [0.3, 0.9]
      noise: [0, 0.02]

roi:
  loss:
    cross_entropy: 3
  optimiser:
    fixed_norms: 0.25
  augmentation:
    plain: 0.3
    other_scanners: 0.3

locator:
  coarsen: 1
  width: 16
  batch_size: 2
  augmentation:
    scaling: 0.25
    elastic: 0.01
