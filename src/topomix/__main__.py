from topomix.cli import main

main()
