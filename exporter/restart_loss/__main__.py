from restart_loss.cli import main

main()
