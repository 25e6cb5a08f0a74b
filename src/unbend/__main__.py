from unbend.cli import run_program

run_program()
