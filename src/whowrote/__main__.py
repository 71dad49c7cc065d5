from whowrote.cli import main

main()
