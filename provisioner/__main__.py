from provisioner.cli.startup import run

run()
