from tests.integrations.drivers import files
from whowrote.testing import Contract


class TestContract(Contract):
    drivers = (
        files.FolderDriver,
        files.MemoryToolDriver,
        files.AsyncMemoryToolDriver,
        files.FilesystemBackendDriver,
        files.StoreBackendDriver,
    )
