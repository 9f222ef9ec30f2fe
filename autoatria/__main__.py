from autoatria.cli import main

main()
