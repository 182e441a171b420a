from sidemark.cli import main

main()
