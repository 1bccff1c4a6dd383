from ctqfm.cli import main

main()
