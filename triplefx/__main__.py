from triplefx.cli.main import run

run()
