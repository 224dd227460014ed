"""hookhost: an agent harness. A small loop announces what it does as typed events, and plugins answer them.

The names in __init__.pyi, with `hookhost.events` and `hookhost.testing`, are the whole public API.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
