from kgjax.cli.launcher import main

main()
