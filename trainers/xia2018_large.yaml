# Xia et al.'s large variant: the ROI network has twice the channels and more convolutions.

base: xia2018

roi:
  width: 32
  extra_convolutions: 1
