# Xia, Yao, Hu and Hao, STACOM 2018. docs/methods.md lists the choices that the paper leaves open.

clahe: true
z_score_over: scan

locator:
  # At 4, 4 and 2 ROI voxels each, this is the scan cropped or padded to 576 x 576 x 96.
  shape: [144, 144, 48]
  step: [4, 4, 2]
  fit: crop

roi:
  shape: [240, 160, 96]
  centre: barycentre

clean_up:
  largest_component: false
  fill_holes: false
