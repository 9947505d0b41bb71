from wavefence.cli.main import run

run()
