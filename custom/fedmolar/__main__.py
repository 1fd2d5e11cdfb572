from fedmolar.cli.main import main

main()
