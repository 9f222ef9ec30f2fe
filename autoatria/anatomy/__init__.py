"""What can be measured on a structure once it has a mask and a surface."""
