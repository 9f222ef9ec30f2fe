# The plan of the bundled model: eight structures, in a cuboid around the atria.

main: LA,RA
modality: mri
lge_offset: 0.6
painted_view: 2
roi:
  spacing: [1.35, 1.35, 1.35]
  shape: [96, 96, 96]
locator:
  step: [3.7926, 3.7926, 3.7926]  # 5.12 mm
  shape: [48, 48, 48]
  halvings: 3
clean_up:
  largest_component: true
  fill_holes: true
