"""The model that comes with the package, and the name that stands for it."""

from pathlib import Path

from data_connectors.storage import Address, Store, open_store

VEHICLES = "vehicles"
VEHICLES_FOLDER = Path(__file__).with_name(VEHICLES)


def model_store(address: Address) -> Store:
    """The folder of a MODEL. A model of the user's own at `./vehicles` wins over the shipped one."""
    is_shipped = address == VEHICLES and not Path(VEHICLES, "model.json").exists()
    return open_store(VEHICLES_FOLDER if is_shipped else address)
