# The plan of the bundled model: eight structures, in a cuboid around the atria.

main: LA,RA
modality: mri
lge_offset: 0.6
painted_view: 2
roi:
  spacing: [1.6, 1.6, 1.6]
  shape: [80, 80, 80]
locator:
  step: [3.2, 3.2, 3.2]
  shape: [48, 48, 48]
  halvings: 3
clean_up:
  largest_component: true
  fill_holes: true
