from opkiln.commands.program import main

main()
