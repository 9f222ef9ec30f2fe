# The default planner. Any key can be set on the command line, as in roi.margin=0.2.
# A planner file of your own needs only the keys that differ from these.

labels: null          # pick, merge and name structures, as in LA:420+421,RA:550
main: null            # the structures that the cuboid fits and predict writes unasked, as in LA,RA; null is all
modality: auto        # auto, mri or ct
clahe: false          # 3D contrast-limited histogram equalisation of each scan
z_score_over: crop    # crop or scan
mark_overlap: false   # in a merge of models, give voxels that two of them claim a label of their own
lge_offset: 0         # millimetres by which masks are drawn in on LGE scans, for a model that learns from none
painted_view: 1.6     # the field of view that a mask without a scan counts as, in extents of its structures
folds: 5
seed: 0               # of the folds

roi:
  spacing: null       # millimetres; null takes the scans' median
  thick_ratio: 3      # an axis this many times coarser than the finest counts as thick slices
  margin: 0.05        # on each side of the largest structure, as a share of its extent...
  margin_voxels: 8    # ...but at least this many voxels
  max_voxels: 8000000 # a larger cuboid gets a coarser spacing
  centre: box         # box or barycentre: what of the structures the cuboid is centred on
  shape: null         # voxels; fixes the grid in place of the rules above...
  halvings: 4         # ...which is then halved this often along every axis
  fit: resample       # or native, which leaves each scan at its own spacing

locator:
  voxels_across: 12   # the typical structure's width on the locator's grid
  max_voxels: 1000000 # of one training sample
  step: null          # its voxel in ROI voxels, in place of voxels_across
  shape: null         # as for roi; with no step, this shape spans the median scan
  halvings: 4
  fit: resample       # or crop, to see only a scan's middle; or resize, to stretch each scan to the grid

clean_up:
  largest_component: auto  # auto turns a step on if it changes no reference by more than the tolerance
  fill_holes: auto
  opening_radius: 0        # voxels
  tolerance: 0.02
