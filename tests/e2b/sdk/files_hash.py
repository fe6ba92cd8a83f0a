"""Prints the SDK's hash of each copy: CONTEXT DESTINATION SOURCE... It makes no request."""

import sys

from e2b.template.utils import calculate_files_hash, read_dockerignore

context, destination, *sources = sys.argv[1:]
for source in sources:
    ignored = read_dockerignore(context)
    print(calculate_files_hash(source, destination, context, ignored, False, None))
