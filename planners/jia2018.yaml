# Jia et al., STACOM 2018, as used by Saiz Vivó, 2020. docs/methods.md lists the choices that they leave open.

z_score_over: scan
mark_overlap: true

locator:
  shape: [224, 144, 96]
  fit: resize

roi:
  shape: [224, 144, 96]
  fit: native

clean_up:
  largest_component: false
  fill_holes: true
  opening_radius: 2
