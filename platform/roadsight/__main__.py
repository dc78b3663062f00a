from roadsight.cli.main import main

main()
