from nimiss.cli.app import main

main()
