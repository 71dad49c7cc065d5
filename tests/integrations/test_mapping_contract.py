from tests.integrations.contract import Contract
from tests.integrations.drivers.mapping import DRIVERS


class TestContract(Contract):
    drivers = DRIVERS
