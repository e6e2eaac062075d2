from labelmend.cli.main import main

main()
