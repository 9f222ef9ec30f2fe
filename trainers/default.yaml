# The default recipe. Any key can be set on the command line, as in augmentation.rotation=10.
# A trainer file of your own needs only the keys that differ from these.

budget: null          # wall-clock time a fold, both stages together; null is 10m on a CPU, 20m on a GPU
steps: null           # steps a fold, both stages together; replaces the budget
locator_share: 0.12   # of the budget or the steps
seed: 0
device: auto          # auto, cpu, cuda or cuda:N
precision: auto       # auto, float32, bfloat16 or float16

# The keys from here on hold for both stages, unless set again under `locator` or `roi`.
architecture: lean
width: null           # channels at the first level; null follows from the budget and the device's speed
coarsen: null         # multiplies the finest spacing; null is 1 on a GPU, and follows the budget on a CPU
batch_size: 2

loss:                 # the weight of each term
  dice: 1
  cross_entropy: 1

optimiser:
  learning_rate: 0.005  # AdamW's
  muon_rate: 0.02       # for the hidden convolutions; 0 leaves them to AdamW
  weight_decay: 0.05
  warm_up: 0.03         # share of the run
  decay: 0.7            # the last share of the run, over which the rates fall to zero

augmentation:
  rotation: 15        # degrees about each axis
  scaling: 0.15       # either way, as a share
  elastic: 0.02       # typical displacement, as a share of the cuboid
  shift: 1            # multiplies the jitter of a sample's position
  mirror: false       # left and right matter in a heart
  intensity: 1        # multiplies the strength of all intensity changes

locator:
  coarsen: 1
  width: 16
  augmentation:
    scaling: 0.25
    elastic: 0.01
