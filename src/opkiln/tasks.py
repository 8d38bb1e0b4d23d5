"""For a user's own tasks.py: `from opkiln.tasks import namespace`, then `namespace.add_task(...)`."""

from opkiln.commands.usage import collection

namespace = collection()
