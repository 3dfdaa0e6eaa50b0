from lossfit.cli import main

main()
