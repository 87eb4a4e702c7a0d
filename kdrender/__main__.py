from kdrender.cli.main import main

main()
