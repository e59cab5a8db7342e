from sandgate.cli import main

main()
