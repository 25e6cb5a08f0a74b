import pytest
from label_kit import write_dataset


@pytest.fixture(autouse=True)
def dataset(work_directory):
    write_dataset()
