from ._snapshot import COMPONENTS as COMPONENTS
from .archive import file_name as file_name
from .archive import write_snapshot as write_snapshot
from .download import fetch_bifrost as fetch_bifrost
from .run import BifrostRun as BifrostRun
from .run import read_bifrost as read_bifrost
