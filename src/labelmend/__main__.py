from labelmend.cli import main

main()
