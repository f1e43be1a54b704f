from neurond.cli import main

main()
