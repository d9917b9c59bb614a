"""Importing py-rattler late, where threads may do so at once."""

import threading

# Its modules import each other in a circle. Two threads that enter that circle at different
# modules are each handed one that is half loaded.
IMPORTING_RATTLER = threading.Lock()
