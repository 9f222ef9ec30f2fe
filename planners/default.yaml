# The default planner. Any key can be set on the command line, as in roi.margin=0.2.
# A planner file of your own needs only the keys that differ from these.

labels: null          # pick, merge and name structures, as in LA:420+421,RA:550
modality: auto        # auto, mri or ct
folds: 5
seed: 0               # of the folds

roi:
  spacing: null       # millimetres; null takes the scans' median
  thick_ratio: 3      # an axis this many times coarser than the finest counts as thick slices
  margin: 0.05        # on each side of the largest structure, as a share of its extent...
  margin_voxels: 8    # ...but at least this many voxels
  max_voxels: 8000000 # a larger cuboid gets a coarser spacing

locator:
  voxels_across: 12   # the typical structure's width on the locator's grid
  max_voxels: 1000000 # of one training sample

clean_up:
  largest_component: auto  # auto turns a step on if it changes no reference by more than the tolerance
  fill_holes: auto
  opening_radius: 0        # voxels
  tolerance: 0.02
