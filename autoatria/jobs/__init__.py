"""What each command does with files and folders."""
