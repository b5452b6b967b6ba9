from aieplug.cli import main

main(prog_name="aieplug")
