"""One file for each command. They find the files, hand the work on, and print what came of it."""
