"""`unbend dataset`, `unbend train` and `unbend evaluate`."""

from unbend.cli.options import Commands
from unbend.cli.training import dataset, evaluate, train


def register_command(commands: Commands) -> None:
    for command in (dataset, train, evaluate):
        command.register_command(commands)
